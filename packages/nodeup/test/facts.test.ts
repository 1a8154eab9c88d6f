import t from "tap";
import { gatherFacts } from "../src/facts/index.ts";
import { Root } from "../src/host/root.ts";
import { BOOT, IDENTITY, workerConfig } from "./plan-fixture.ts";

const DEBIAN = { etc: { "os-release": 'ID=debian\nVERSION_ID="13"\n' } };

async function gather(t, files, config = {}) {
  const asked = [];
  const imds = { required: async (path) => (asked.push(path), "10.1.2.3\n10.1.2.4") };
  const inputs = {
    boot: BOOT,
    config: workerConfig(config),
    identity: IDENTITY,
    imds,
    root: new Root(t.testdir(files)),
    arch: "arm64",
  };
  return { asked, ...(await gatherFacts(inputs, new AbortController().signal)) };
}

t.test("a plain worker asks IMDS for nothing more", async (t) => {
  const facts = await gather(t, DEBIAN);
  t.strictSame(facts.asked, []);
  t.has(facts, {
    nodeName: "i-0abc",
    arch: "arm64",
    distribution: { id: "debian", version: "13" },
    usesResolved: false,
  });
});

t.test("the address and the BPF mount are read when the config needs them", async (t) => {
  const facts = await gather(
    t,
    { ...DEBIAN, sys: { fs: { bpf: {} } } },
    { KubeProxy: { bindAddress: "@aws" }, Networking: { cilium: {} } },
  );
  t.has(facts, { asked: ["meta-data/local-ipv4"], localIpv4: "10.1.2.3", bpfMounted: false });
});

t.test("os-release may be in /usr/lib, with a BOM, CRLF and quotes", async (t) => {
  const facts = await gather(t, {
    usr: { lib: { "os-release": "\uFEFFID='ubuntu'\r\nID_LIKE=debian\r\nVERSION_ID=24.04\r\n" } },
  });
  t.has(facts, { distribution: { id: "ubuntu", version: "24.04" }, usesResolved: true });
});

t.test("systemd-resolved is noticed on Debian", async (t) => {
  t.ok((await gather(t, { ...DEBIAN, run: { systemd: { resolve: { "resolv.conf": "" } } } })).usesResolved);
});

t.test("a root without os-release is refused", async (t) => {
  await t.rejects(gather(t, {}), { code: "OS_UNKNOWN", retryable: false });
});
