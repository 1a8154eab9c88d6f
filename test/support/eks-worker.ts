import { once } from "node:events";
import { rmSync } from "node:fs";
import { createServer } from "node:https";
import { CLUSTER, nodeadmFiles, nodeConfig, sessionOf } from "./eks.ts";
import { startSandbox } from "./sandbox.ts";

export const NODE_NAME = "ip-10-0-0-5.ec2.internal";
const HOST = "abc.gr7.eks.test";

/** A root as nodeadm leaves it, and a stand-in for its API server that goes by `api`. */
export async function startEksWorker(t, options?) {
  const sandbox = await startSandbox(t, options);
  const worker = await sandbox.addWorker();
  rmSync(worker.conf);
  worker.instance.role.allow("ec2:DescribeInstances");
  const api = {
    /** Undefined for a role that is not mapped. */
    user: { username: `system:node:${NODE_NAME}`, groups: ["system:nodes"] },
    ready: { status: "True" },
    pods: [],
    requests: [],
  };
  const answer = ({ method, url, headers }) => {
    api.requests.push(`${method} ${url}`);
    if (!api.user || !sessionOf(sandbox, headers.authorization?.replace("Bearer ", "") ?? "")) return [401, {}];
    if (method === "POST" && url.endsWith("/selfsubjectreviews")) return [201, { status: { userInfo: api.user } }];
    if (api.user.username !== `system:node:${NODE_NAME}` || !api.user.groups.includes("system:nodes")) return [403, {}];
    if (url.startsWith("/api/v1/pods?")) return [200, { items: api.pods }];
    const isKnown = api.ready && url === `/api/v1/nodes/${NODE_NAME}`;
    return isKnown ? [200, { status: { conditions: [{ type: "Ready", ...api.ready }] } }] : [404, {}];
  };
  const serving = await sandbox.ca.issueWithKey({ commonName: "api", usage: "server", names: [HOST] });
  const listener = createServer(serving, (request, response) => {
    const [status, body] = answer(request);
    response.writeHead(status).end(JSON.stringify(body));
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => void listener.close());

  const [server, ca] = [`https://${HOST}:${listener.address().port}`, sandbox.ca.certificate];
  const lay = ({ flags = [], cluster = CLUSTER, spec = {} } = {}) => {
    worker.instance.userData = nodeConfig(server, ca, spec);
    const files = nodeadmFiles({ server, ca, cluster, flags: [`--hostname-override=${NODE_NAME}`, ...flags] });
    for (const [path, text] of Object.entries({ ...files, "/run/nodeadm/init": "" })) worker.write(path, text);
  };
  const undo = () =>
    ["/run/nodeadm", "/var/lib/kubelet", "/etc/eks/kubelet"].forEach((path) =>
      rmSync(worker.path(path), { recursive: true }),
    );
  lay();
  worker.write("/etc/hosts", `127.0.0.1 ${HOST}\n`);
  return { sandbox, worker, api, listener, server, lay, undo };
}
