import t from "tap";
import { bundleProgram } from "../../scripts/build/bundle.ts";
import { collectLicences } from "../../scripts/build/licences.ts";

const EXPECTED = {
  nodeup: {
    chunks: ["auto-scaling", "credentials", "ec2", "eks", "mime", "prometheus", "s3", "sts", "x509"],
    absent: /client-route-53/,
  },
  protokube: {
    chunks: ["credentials", "ec2", "mime", "prometheus", "route53", "s3"],
    absent: /client-auto-scaling|client-sts|^tar$/,
  },
  preflight: { chunks: ["mime"], absent: /@aws-sdk\/(client|credential)|^undici$|^tar$/ },
  nodeboot: { chunks: ["mime", "prometheus"], absent: /client-eks/ },
};

for (const [program, { chunks, absent }] of Object.entries(EXPECTED)) {
  t.test(`${program} ships only what it reaches`, async (t) => {
    const bundle = await bundleProgram(program, "unknown");
    t.same(
      [...bundle.chunks.keys()],
      chunks.map((name) => `sdk-${name}.cjs`),
    );
    t.notOk(/[\u0080-\uffff]/.test(bundle.code), "V8 can keep its source at one byte a character");
    const licensed = [...(await collectLicences(bundle.sources)).matchAll(/^==== (\S+)/gm)].map(([, name]) => name);
    t.ok(licensed.includes("winston"));
    t.same(
      licensed.filter((name) => absent.test(name)),
      [],
    );
  });
}
