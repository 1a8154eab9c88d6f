import { route53Api } from "@nodeboot/aws";
import { FakeClock } from "@nodeboot/sandbox";
import t from "tap";

for (const name of Object.keys(process.env)) if (name.startsWith("AWS_")) delete process.env[name];
process.env.AWS_CONFIG_FILE = process.env.AWS_SHARED_CREDENTIALS_FILE = "/dev/null";

const PARTITIONS = [
  ["eu-west-1", "route53.amazonaws.com", "us-east-1"],
  ["cn-north-1", "route53.amazonaws.com.cn", "cn-northwest-1"],
  ["us-gov-east-1", "route53.us-gov.amazonaws.com", "us-gov-west-1"],
  ["eusc-de-east-1", "route53.amazonaws.eu", "eusc-de-east-1"],
  ["us-iso-west-1", "route53.c2s.ic.gov", "us-iso-east-1"],
  ["us-isob-east-1", "route53.sc2s.sgov.gov", "us-isob-east-1"],
  ["eu-isoe-west-1", "route53.cloud.adc-e.uk", "eu-isoe-west-1"],
  ["us-isof-east-1", "route53.csp.hci.ic.gov", "us-isof-south-1"],
];

for (const [region, host, signedFor] of PARTITIONS) {
  t.test(`from ${region}, Route53 is ${host}`, async (t) => {
    const requests = [];
    // The client's only way out. It notes the request and sends nothing.
    const egress = {
      async request(url, { headers }) {
        requests.push([url.origin, /\/([\w-]+)\/route53\/aws4_request/.exec(JSON.stringify(headers))?.[1]]);
        throw new Error("not sent");
      },
    };
    const credentials = { get: async () => ({ accessKeyId: "test", secretAccessKey: "test" }) };
    const route53 = route53Api({ region, credentials, egress, clock: new FakeClock() });
    await t.rejects(route53("ListHostedZones", {}, new AbortController().signal));
    t.strictSame(requests, [[`https://${host}`, signedFor]]);
  });
}
