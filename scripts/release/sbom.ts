import manifest from "../../package.json" with { type: "json" };
import type { Bundle } from "../build/bundle.ts";
import { type Package, packagesOf } from "../build/licences.ts";
import type { Pin } from "./node.ts";

const purlOf = ({ name, version }: Package): string => `pkg:npm/${name.replace("@", "%40")}@${version}`;

/** A CycloneDX 1.6 document of what is in the executables. It has no time or serial number, so that it never varies. */
export async function renderSbom(bundles: readonly Bundle[], pin: Pin, commit: string): Promise<string> {
  const { name, version, license } = manifest;
  const node = `pkg:generic/node@${pin.version}`;
  const libraries = await packagesOf(bundles.flatMap(({ sources }) => [...sources]));
  const components = [
    ...bundles.map(({ program }) => ({ type: "application", "bom-ref": program, name: program, version })),
    {
      type: "platform",
      "bom-ref": node,
      purl: node,
      name: "node",
      version: pin.version,
      cpe: `cpe:2.3:a:nodejs:node.js:${pin.version}:*:*:*:*:*:*:*`,
      licenses: [{ expression: "MIT" }],
      properties: Object.entries(pin.sha256).map(([arch, value]) => ({ name: `nodeboot:sha256:linux-${arch}`, value })),
    },
    ...libraries.map((one) => ({
      type: "library",
      "bom-ref": purlOf(one),
      purl: purlOf(one),
      name: one.name,
      version: one.version,
      licenses: one.license ? [{ expression: one.license }] : undefined,
    })),
  ];
  const dependencies = [{ ref: name, dependsOn: bundles.map(({ program }) => program) }];
  for (const { program, sources } of bundles)
    dependencies.push({ ref: program, dependsOn: [node, ...(await packagesOf(sources)).map(purlOf)] });
  const component = {
    type: "application",
    "bom-ref": name,
    name,
    version,
    licenses: [{ expression: license }],
    properties: [{ name: "nodeboot:commit", value: commit }],
  };
  return `${JSON.stringify({ bomFormat: "CycloneDX", specVersion: "1.6", version: 1, metadata: { component }, components, dependencies }, null, 2)}\n`;
}
