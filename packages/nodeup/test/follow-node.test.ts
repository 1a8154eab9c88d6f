import { Checkup } from "@nodeboot/daemon";
import { ApiServer, FakeClock, seededRandom } from "@nodeboot/sandbox";
import t from "tap";
import { startCluster } from "../../../test/support/sandbox.ts";
import { followNode } from "../src/agent/follow-node.ts";
import { Root } from "../src/system/root.ts";

const { signal } = new AbortController();

t.test("a Ready node costs one request in five minutes, and one lost request is no fault", async (t) => {
  const { sandbox, worker } = await startCluster(t);
  const api = await new ApiServer(sandbox).start();
  t.teardown(() => api.stop());
  await worker.nodeup().exited;
  api.enrol(worker);
  const [clock, seen] = [new FakeClock(Date.now()), { reported: {} }];
  const host = { root: new Root(worker.root), clock, dnsServer: sandbox.dns.address };
  const watch = async (minutes) => {
    const results = [];
    for (let looks = minutes * 6; looks > 0; looks--) {
      const checkup = new Checkup(signal);
      await followNode(checkup, seen, host, seededRandom(1), signal);
      results.push(checkup.findings[0].code ?? "ok");
      await clock.advance(10_000);
    }
    return [...new Set(results)];
  };
  t.same(await watch(30), ["ok"]);
  t.ok(api.calls.length >= 5 && api.calls.length <= 6, `${api.calls.length} requests`);
  api.inject({ reset: true, times: 1 });
  t.same(await watch(12), ["ok"]);
  api.inject({ status: 401 });
  t.same(await watch(7), ["ok", "API_REFUSED"]);
  api.clearFaults();
  t.equal((await watch(1)).at(-1), "ok");
});
