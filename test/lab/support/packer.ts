import { once } from "node:events";
import { cpSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer, request as httpRequest } from "node:http";
import { tmpdir } from "node:os";
import { buffer } from "node:stream/consumers";
import { EC2Client } from "@aws-sdk/client-ec2";
import type { Test } from "tap";
import { Container } from "./container.ts";
import { GuestRoot } from "./guest-root.ts";
import type { Lab } from "./lab.ts";
import { startMoto } from "./moto.ts";
import { requireIsolation } from "./network.ts";
import { PROJECT, run, TOOLS } from "./tools.ts";

export const REGION = "us-east-1";
export const CREDENTIALS = { accessKeyId: "test", secretAccessKey: "test" };

/** What every region of moto offers: an id, with its owner, name and architecture. */
export const AMIS = {
  debian: ["ami-0deb1300000000000", "136693071363", "debian-13-amd64-20261201-2300", "x86_64"],
  debianArm: ["ami-0deb13a0000000000", "136693071363", "debian-13-arm64-20261201-2300", "arm64"],
  hardened: ["ami-0c0de000000000000", "123456789012", "hardened-base-2026-12", "x86_64"],
  rocky: ["ami-0f0c9000000000000", "792107900819", "Rocky-9-EC2-Base-9.6", "x86_64"],
};

/** The body of a request that EC2 takes as it is, and moto does not. */
function forMoto(params: Record<string, string>): string | undefined {
  // EC2 takes the root volume's size from the image.
  if (params.Action === "RunInstances") return `${new URLSearchParams(params)}&BlockDeviceMapping.1.Ebs.VolumeSize=8`;
  if (params.Action !== "CreateImage") return undefined;
  const forSnapshot = Object.keys(params)
    .find((key) => params[key] === "snapshot")
    ?.replace("ResourceType", "");
  return `${new URLSearchParams(Object.entries(params).filter(([key]) => !forSnapshot || !key.startsWith(forSnapshot)))}`;
}

/** Packer with the template, against moto. moto forgets most of what it is asked, so each request is noted. */
export async function startPacker(t: Test) {
  await requireIsolation();
  const home = mkdtempSync(`${tmpdir()}/packer-`);
  const amis = Object.values(AMIS).map(([ami_id, owner_id, name, architecture]) => ({
    ...{ ami_id, owner_id, name, architecture, description: name, state: "available", public: true, sriov: "simple" },
    ...{ root_device_type: "ebs", root_device_name: "/dev/xvda", virtualization_type: "hvm", hypervisor: "xen" },
  }));
  writeFileSync(`${home}/amis.json`, JSON.stringify(amis));
  const moto = await startMoto(t, { MOTO_AMIS_PATH: `${home}/amis.json` });

  const requests: Record<string, string>[] = [];
  const relay = createServer(async (request, response) => {
    const { method, url: path } = request;
    const body = (await buffer(request)).toString();
    const params = Object.fromEntries(new URLSearchParams(body));
    requests.push({ method, path, ...params });
    const sent = forMoto(params) ?? body;
    const headers = { ...request.headers, "content-length": Buffer.byteLength(sent) };
    const [reply] = await once(httpRequest(moto, { method, path, headers }).end(sent), "response");
    let answer = await buffer(reply);
    // moto does not keep a description that is set after the image was made.
    const described = requests.findLast((one) => one["Description.Value"] && one.ImageId === params["ImageId.1"]);
    if (params.Action === "DescribeImages" && described) {
      const element = `<description>${described["Description.Value"]}</description><imageId>`;
      answer = Buffer.from(
        `${answer}`.replace(/<description(\/>|>[^<]*<\/description>)/, "").replace("<imageId>", element),
      );
    }
    response.writeHead(reply.statusCode, { ...reply.headers, "content-length": answer.length }).end(answer);
  });
  await once(relay.listen(0, "127.0.0.1").unref(), "listening");
  const endpoint = `http://127.0.0.1:${relay.address().port}`;

  // Packer 1.9.5 has the amazon plugin built in, and would want to download the one that plugins.pkr.hcl names.
  const filter = (path) => !path.endsWith("plugins.pkr.hcl");
  cpSync(`${PROJECT}/images`, `${home}/images`, { recursive: true, filter });
  cpSync(`${PROJECT}/systemd`, `${home}/systemd`, { recursive: true });
  symlinkSync(`${PROJECT}/dist`, `${home}/dist`);

  const environment = [
    ...[`PATH=${process.env.PATH}`, `HOME=${home}`, `TMPDIR=${home}`, "CHECKPOINT_DISABLE=1", "PACKER_NO_COLOR=1"],
    ...["AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true"],
    ...[`AWS_REGION=${REGION}`, `AWS_ENDPOINT_URL=${endpoint}`],
  ];
  /** Runs a program in `home`, as an operator would in an unpacked release. */
  const operate = (...command: string[]) => run("env", "-i", `--chdir=${home}`, ...environment, ...command);

  /** `file` is a file of further variables. */
  function packer(command: string, { file, ...variables }: Record<string, string>): Promise<string> {
    const all = { ec2_endpoint: endpoint, ssh_source_cidrs: '["192.0.2.0/24"]', ...variables };
    const flags = Object.entries(all).map(([name, value]) => `-var=${name}=${value}`);
    if (file) flags.unshift(`-var-file=${file}`);
    return operate(`${TOOLS}/bin/packer`, command, ...flags, "images").catch((error) => {
      throw new Error(`packer ${command} failed:\n${error.stdout}${error.stderr}`);
    });
  }

  /**
   * moto's instance does not exist, so Packer is sent to a guest, as the sudo user that cloud-init has made.
   * The script `meanwhile` runs in that guest during the build.
   */
  async function build(lab: Lab, variables: Record<string, string>, meanwhile = "true") {
    const userData = `#cloud-config\nssh_authorized_keys: [${readFileSync(`${lab.sshKey}.pub`, "utf8").trim()}]\n`;
    const builder = await lab.addWorker();
    const root = await GuestRoot.create(lab, builder, { userData });
    const guest = await Container.boot(lab, root);
    const machineId = await guest.sh("cat /etc/machine-id");
    await guest.sh(
      "for folder in /tmp /var/tmp; do mount --bind $folder $folder; mount -o remount,bind,noexec $folder; done",
    );
    await guest.sh(`cat >/run/meanwhile.sh <<'E'\n${meanwhile}\nE\nsystemd-run bash /run/meanwhile.sh`);
    const login = { ssh_host: guest.address, ssh_username: "debian", ssh_private_key_file: lab.sshKey };
    const output = await packer("build", { distribution: "debian-13", ...login, ...variables });
    await guest.stop();
    return { root, machineId, builder, output };
  }

  const ec2In = (region: string) => new EC2Client({ endpoint: moto, region, credentials: CREDENTIALS });
  return { home, moto, requests, operate, packer, build, ec2In };
}
