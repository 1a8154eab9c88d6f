// Holds our token against those that kOps's own nodeup made. RECORDINGS names the folder of recordings.
import { readFileSync } from "node:fs";
import t from "tap";
import { signToken } from "../../packages/nodeup/src/sources/sts-tokens.ts";

const vectors = JSON.parse(readFileSync(`${process.env.RECORDINGS}/wire/signing-vectors.json`, "utf8"));
t.ok(vectors.length > 0);
for (const { input, token } of vectors) {
  const credentials = {
    accessKeyId: input.AccessKeyId,
    secretAccessKey: input.SecretAccessKey,
    sessionToken: input.SessionToken,
  };
  const signed = await signToken(input.Body, {
    credentials,
    region: input.Region,
    stsHost: input.StsHost,
    time: new Date(input.Time),
  });
  t.equal(signed, token, `${input.Region} through ${input.StsHost}`);
}
