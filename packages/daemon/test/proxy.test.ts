import { proxyFor } from "@nodeboot/daemon";
import t from "tap";

t.test("no_proxy takes CIDRs, suffixes, addresses and ports", async (t) => {
  const env = {
    https_proxy: "proxy.test:3128",
    NO_PROXY: "100.64.0.0/10, .corp.test,Files.Test,a.test:8443,fd00::/8,10.0.0.1",
  };
  const proxied = (host) => proxyFor(new URL(`https://${host}/`), env)?.href;
  for (const host of [
    "100.127.0.9",
    "x.corp.test",
    "files.test",
    "x.files.test",
    "a.test:8443",
    "[fd00::5]",
    "10.0.0.1",
  ]) {
    t.equal(proxied(host), undefined, host);
  }
  for (const host of ["100.128.0.1", "corp.test", "myfiles.test", "a.test", "10.0.0.10"]) {
    t.equal(proxied(host), "http://proxy.test:3128/", host);
  }
  t.equal(proxyFor(new URL("http://b.test/"), env), undefined);
});

t.test("a bad proxy is refused without being shown", async (t) => {
  const call = () => proxyFor(new URL("http://b.test/"), { http_proxy: "socks5://me:hunter2@x" });
  t.throws(call, { code: "PROXY_INVALID", message: /^http_proxy is not an http:\/\/ or https:\/\/ URL$/ });
});
