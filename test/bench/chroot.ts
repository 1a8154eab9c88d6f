import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  copyFileSync,
  cpSync,
  existsSync,
  linkSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Sandbox, Worker } from "@nodeboot/sandbox";

/** Each notes its call. The time of a file under /run/bench is when it was asked for. */
const STAND_INS = {
  systemctl: `verb=$1; shift; gap=
for unit; do
  case $unit in -*) continue;; *.*) ;; *) unit=$unit.service;; esac
  case $verb in
    start|restart) : >/run/bench/active/$unit;;
    enable) : >/var/bench/enabled/$unit;;
    show) load=not-found active=inactive file=disabled wanted=
      [ -e /usr/lib/systemd/system/$unit ] && load=loaded
      [ -e /run/bench/active/$unit ] && active=active
      [ -e /var/bench/enabled/$unit ] && file=enabled wanted=multi-user.target
      printf "$gap"'LoadState=%s\\nActiveState=%s\\nUnitFileState=%s\\nNeedDaemonReload=no\\n' $load $active $file
      printf 'WantedBy=%s\\nExecMainStartTimestamp=Fri 2100-01-01 00:00:00 UTC\\n' "$wanted"; gap='\\n';;
  esac
done`,
  // Ours lists all packages at once, and kOps's asks for one at a time.
  "dpkg-query": `cd /var/bench/packages
if [ $1 = --show ]; then for name in *; do printf 'ii \\t%s\\tamd64\\t1\\t\\n' "$name"; done; exit; fi
for name; do :; done
[ -e $name ] && printf 'ii \\t1\\n' && exit
echo "dpkg-query: no packages found matching $name" >&2; exit 1`,
  "apt-get": `[ $1 = install ] || exit 0
for name; do case $name in -*|*::*) ;; *) : >/var/bench/packages/$name;; esac; done
[ ! -e /var/bench/packages/chrony ] || : >/usr/lib/systemd/system/chrony.service`,
  "systemd-notify": `case "$*" in *--ready*) : >/run/bench/ready;; esac`,
  containerd: "exit 1",
  modprobe: "",
  sysctl: "",
  dpkg: "",
};
const TOOLS = ["/bin/sh", "/usr/bin/flock", "/bin/tar", "/bin/gzip"];
const FOLDERS =
  "usr/bin usr/sbin usr/lib/systemd/system usr/lib64 bench dev proc root run tmp var/bench/enabled var/bench/packages";
const UNIT_ENVIRONMENT = { NOTIFY_SOCKET: "/run/notify", WATCHDOG_USEC: "180000000" };
/** Nothing that could reach the kernel's settings, modules or mounts. */
const CONFINE = [
  "--bounding-set=-all,+chown,+dac_override,+fowner,+kill,+sys_chroot",
  "--inh-caps=-all",
  "--no-new-privs",
];

export interface Contender {
  readonly path: string;
  /** kOps's own exits when it is done. Ours stays, as under its unit. */
  readonly stays: boolean;
}

export function contender(path: string): Contender {
  return { path, stays: readFileSync(path).includes("NODE_SEA_BLOB") };
}

/** A child that has not run its program yet shares its parent's memory, which would count twice. */
const isOnlyForked = (pid: number) =>
  (Number(readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ")[6]) & 0x40) !== 0;

const pssOf = (pid: number): number => {
  try {
    if (isOnlyForked(pid)) return 0;
    const children = readdirSync(`/proc/${pid}/task`).flatMap(
      (task) => readFileSync(`/proc/${pid}/task/${task}/children`, "utf8").match(/\d+/g) ?? [],
    );
    return children.reduce(
      (sum, child) => sum + pssOf(Number(child)),
      Number(/^Pss: +(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))[1]),
    );
  } catch {
    return 0;
  }
};

/** A worker's root, in which nodeup acts for real on stand-ins for systemd, apt and the kernel. */
export class Chroot {
  readonly #worker: Worker;
  readonly #who: Contender;
  readonly #env: Record<string, string>;

  constructor(sandbox: Sandbox, worker: Worker, who: Contender) {
    [this.#worker, this.#who] = [worker, who];
    const endpoints = {
      AWS_EC2_METADATA_SERVICE_ENDPOINT: worker.imds.url,
      AWS_ENDPOINT_URL: sandbox.aws.url,
      AWS_ENDPOINT_URL_S3: sandbox.s3.url,
    };
    this.#env = { PATH: "/bench:/usr/bin:/usr/sbin", HOME: "/root", ...endpoints, ...worker.env };
    for (const folder of FOLDERS.split(" ")) mkdirSync(worker.path(folder), { recursive: true });
    for (const name of ["bin", "sbin", "lib", "lib64"]) symlinkSync(`usr/${name}`, worker.path(name));
    const libraries = execFileSync("ldd", [...TOOLS, process.execPath], { encoding: "utf8" }).match(/\/\S+(?= \(0x)/g);
    for (const path of new Set([...TOOLS, ...libraries])) {
      mkdirSync(dirname(worker.path(path)), { recursive: true });
      copyFileSync(path, worker.path(path));
    }
    linkSync(who.path, worker.path("/bench/nodeup"));
    for (const [name, script] of Object.entries(STAND_INS))
      writeFileSync(worker.path(`/bench/${name}`), `#!/bin/sh\necho ${name} >>/run/bench/calls\n${script}\n`, {
        mode: 0o755,
      });
    execFileSync("mknod", ["-m", "666", worker.path("/dev/null"), "c", "1", "3"]);
    worker.write(
      "/etc/hosts",
      `127.0.0.1 localhost\n${sandbox.record()[0] ?? "127.0.0.1"} ${sandbox.controllerName}\n`,
    );
    worker.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n");
    worker.write("/etc/group", "root:x:0:\n");
    worker.write("/opt/kops/conf/kube_env.yaml", readFileSync(worker.conf));
    worker.write("/tmp/config.yaml", sandbox.state.configs.get(worker.group) ?? "");
    this.reboot();
  }

  /** An empty /run, and the enabled units running. */
  reboot(): void {
    rmSync(this.#worker.path("/run"), { recursive: true });
    cpSync(this.#worker.path("/var/bench/enabled"), this.#worker.path("/run/bench/active"), { recursive: true });
  }

  start(args: string[], env = {}) {
    // Forking this large process takes about 15 ms, which is neither program's time.
    const marked = ["/bin/sh", "-c", ': >/run/bench/exec; exec /bench/nodeup "$@"', "sh", ...args];
    const command = ["/usr/sbin/chroot", this.#worker.root, ...marked];
    const child = spawn("/usr/bin/setpriv", [...CONFINE, ...command], {
      env: { ...this.#env, ...env },
      stdio: ["ignore", "ignore", "pipe"],
      // kOps's would go on trying for ten minutes.
      timeout: 30_000,
    });
    let stderr = "";
    child.stderr.on("data", (text) => (stderr += text));
    const ended = once(child, "close").then(([status]) => {
      if (status !== 0) throw new Error(`${this.#who.path} ended with ${status}:\n${stderr}`);
    });
    return { child, ended };
  }

  /** kOps has no such command, so it gets the downloads and packages of an earlier run. */
  async bake(): Promise<void> {
    if (this.#who.stays) await this.start(["bake", "/tmp/config.yaml"]).ended;
    else await this.join();
    for (const path of this.#who.stays ? [] : ["/var/lib/kubelet", "/srv", "/usr/local", "/var/bench/enabled"])
      rmSync(this.#worker.path(path), { recursive: true, force: true });
    mkdirSync(this.#worker.path("/var/bench/enabled"), { recursive: true });
    this.reboot();
  }

  /** In ms from the exec. Sampling memory costs CPU, so a run that does it is no good for its times. */
  async join(sampleMemory = false) {
    const worker = this.#worker;
    execFileSync("sync");
    const { child, ended } = this.#who.stays
      ? this.start(["--daemon", "--hand-over"], UNIT_ENVIRONMENT)
      : this.start(["--conf=/opt/kops/conf/kube_env.yaml", "--retries=0"]);
    let [isOver, peakKib] = [false, 0];
    const exited = ended.then(() => Date.now()).finally(() => (isOver = true));
    while (!isOver && !existsSync(worker.path("/run/bench/ready"))) {
      if (sampleMemory) peakKib = Math.max(peakKib, pssOf(child.pid));
      await sleep(sampleMemory ? 5 : 20);
    }
    const calls = worker.read("/run/bench/calls").split("\n").length - 1;
    child.kill();
    const endedAt = await exited;
    const at = (mark: string) => statSync(worker.path(`/run/bench/${mark}`), { throwIfNoEntry: false })?.mtimeMs;
    return {
      kubeletMs: at("active/kubelet.service") - at("exec"),
      readyMs: (at("ready") ?? endedAt) - at("exec"),
      peakKib,
      calls,
    };
  }
}
