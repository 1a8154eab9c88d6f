// Holds the reader against user data that kOps itself wrote. SAMPLES names their folder.
import { readFileSync } from "node:fs";
import { parseBootConfig, parseUserData } from "@nodeboot/kops";
import t from "tap";

for (const name of ["plain", "compressed", "multipart"]) {
  const bytes = readFileSync(`${process.env.SAMPLES}/${name}.user-data`);
  const { bootConfig, nodeup, obstacles } = await parseUserData(bytes);
  t.match(parseBootConfig(bootConfig), { ok: true, value: { InstanceGroupRole: "Node" } }, name);
  t.match(nodeup, { amd64: { urls: { length: 2 } }, arm64: { sha256: /^\w{64}$/ } });
  t.same(obstacles, bytes.includes("MIMEBOUNDARY") ? ["further parts"] : []);
}
