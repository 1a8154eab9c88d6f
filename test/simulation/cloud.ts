import { INSTANCE } from "./cluster.ts";
import { expiryAt, KUBECONFIG } from "./host.ts";

const IDENTITY = {
  instanceId: INSTANCE,
  instanceType: "m7i.large",
  region: "eu-north-1",
  availabilityZone: "eu-north-1a",
  accountId: "111122223333",
  privateIp: "10.0.0.5",
};
const CREDENTIALS = {
  AccessKeyId: "id",
  SecretAccessKey: "secret",
  Token: "token",
  Expiration: "2100-01-01T00:00:00Z",
};

/** IMDS, Auto Scaling, the mirror and kops-controller. */
export class Cloud {
  /** The config that the controller serves. */
  published = 0;
  controllerIsUp = true;
  /** For this many more requests the controller sees the node as NotReady, whatever kubelet does. */
  notReadyFor = 0;
  /** This many more requests to IMDS, the mirror or Auto Scaling fail. */
  failures = 0;
  targetState = "InService";
  actionIsWaiting = true;
  /** The group begins to wait a moment after the target state has changed. */
  actionBeginsAt = 0;
  /** The instance left the pool with a stale config, and the controller has been there to say so ever since. */
  mustStayOut = false;
  #keysMade = 0;
  #machine;

  constructor(machine) {
    this.#machine = machine;
  }

  nextKey() {
    const { keys } = this.#machine.cluster;
    return keys[this.#keysMade++ % keys.length];
  }

  serve({ origin, path, method, body }) {
    if (method === "POST") return this.#bootstrap(JSON.parse(body));
    if (this.#fails()) return { status: 503 };
    const found = origin.includes("imds") ? this.#metadata(path) : this.#machine.cluster.downloads.get(path);
    return found === undefined ? { status: 404 } : { body: found };
  }

  autoScaling(action, { LifecycleActionResult }, AwsError) {
    if (this.#fails()) throw new AwsError("AWS_THROTTLED", "Rate exceeded", { action });
    if (action === "DescribeLifecycleHooks") return { LifecycleHooks: [{}] };
    if (!this.actionIsWaiting || this.#machine.clock.monotonic() < this.actionBeginsAt)
      throw new AwsError("AWS_FAILED", "No active Lifecycle Action found", { action });
    if (this.mustStayOut && LifecycleActionResult === "CONTINUE") this.#machine.violate("stale", "sent CONTINUE");
    this.actionIsWaiting = false;
    return {};
  }

  #fails() {
    return this.failures > 0 && this.failures-- > 0;
  }

  #metadata(path) {
    return {
      "api/token": "token",
      "dynamic/instance-identity/document": JSON.stringify(IDENTITY),
      "meta-data/autoscaling/target-lifecycle-state": this.targetState,
      "meta-data/iam/security-credentials/": "nodes",
      "meta-data/iam/security-credentials/nodes": JSON.stringify(CREDENTIALS),
    }[path.replace("/latest/", "")];
  }

  #bootstrap({ includeNodeConfig, certs }) {
    const { cluster, clock, host } = this.#machine;
    const login = host.running.get("kubelet.service")?.[KUBECONFIG];
    const isReady = this.notReadyFor-- <= 0 && login && expiryAt(login) > clock.now();
    this.#machine.note(
      `  the controller is asked for ${certs ? "certificates" : "the config"}${isReady ? ": 409" : ""}`,
    );
    if (isReady) return { status: 409, body: "node already registered" };
    const issued = Object.entries(certs ?? {}).map(([name, key]) => [name, cluster.issue(name, key, clock.now())]);
    const nodeConfig = includeNodeConfig ? { nodeupConfig: cluster.configs[this.published].text } : undefined;
    return { body: JSON.stringify({ Certs: Object.fromEntries(issued), nodeConfig }) };
  }
}
