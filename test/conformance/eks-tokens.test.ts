// Holds our token against aws-iam-authenticator's own. EKS_NODES names the folder.
import { readFileSync } from "node:fs";
import { stsHost } from "@nodeboot/aws";
import t from "tap";
import { signBearerToken } from "../../packages/nodeup/src/sources/sts-tokens.ts";

const { accepted } = JSON.parse(readFileSync(`${process.env.EKS_NODES}/token-vectors.json`, "utf8"));
t.ok(accepted.length > 0);
for (const { cluster, region, time, credentials, token } of accepted)
  t.equal(
    await signBearerToken(cluster, { credentials, region, stsHost: stsHost(region), time: new Date(time) }),
    token,
    region,
  );
