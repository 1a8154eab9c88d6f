import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import type { Asset, Sandbox } from "@nodeboot/sandbox";
import { PROJECT, run, TOOLS, UNPACKED } from "../lab/support/tools.ts";

/**
 * Serves the lab's real programs in the shape of their releases, each repeated `times` over.
 * kube-proxy's binary plays the ECR credential provider, of which the lab has no build.
 */
export async function offerAssets({ assets: usual, directory }: Sandbox, times = 1, servers = [usual]) {
  if (!existsSync(UNPACKED)) await run(`${PROJECT}/scripts/lab-tools.sh`);
  const folder = `${directory}/times-${times}`;
  const copy = (from: string, to: string) => {
    mkdirSync(dirname(`${folder}/${to}`), { recursive: true });
    const bytes = readFileSync(from);
    for (let count = 0; count < times; count++) appendFileSync(`${folder}/${to}`, bytes);
  };
  // From memory where it fits, so that the server takes less of the CPU that it shares with the clients.
  const offer = async (name: string) => {
    const [path, file] = [`/times-${times}/${name}`, `${folder}/${name}`];
    return Promise.all(
      servers.map((assets) => (times > 1 ? assets.addFile(path, file) : assets.add(path, readFileSync(file)))),
    );
  };
  const file = (name: string, from: string) => (copy(from, name), offer(name));
  const archive = async (name: string, top: string, members: string[]) => {
    for (const member of members) copy(member, `${name}.d/${top}/${basename(member)}`);
    // The releases use gzip's default, which would take minutes at ten times the size.
    const gzip = `--use-compress-program=gzip -${times > 1 ? 1 : 6}`;
    await run("tar", "--create", gzip, `--file=${folder}/${name}`, "-C", `${folder}/${name}.d`, top);
    return offer(name);
  };
  const inside = (path: string, pattern = /./) =>
    readdirSync(path).flatMap((name) => (pattern.test(name) ? `${path}/${name}` : []));

  const needed: Asset[][] = await Promise.all([
    archive("containerd.tar.gz", "bin", inside(`${UNPACKED}/usr/bin`, /^(containerd|ctr)/)),

    file("kubelet", `${TOOLS}/bin/kubelet`),
    file("ecr-credential-provider-linux-amd64", `${TOOLS}/bin/kube-proxy`),
    file("runc.amd64", `${UNPACKED}/usr/sbin/runc`),
  ]);
  const kubectl = await usual.addFile(`/times-${times}/kubectl`, `${TOOLS}/bin/kubectl`);
  await run("sync");
  const size = `${Math.round(needed.reduce((sum, [{ size }]) => sum + size, 0) / 2 ** 20)} MiB`;
  return servers.map((_, index) => ({
    size,
    use: (config) =>
      (config.Assets.amd64 = [...needed.map((copies) => copies[index]), kubectl].map(({ reference }) => reference)),
  }));
}
