import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { until } from "@nodeboot/sandbox";
import { digestOf, type Image, imageBlobs } from "./image.ts";
import type { Lab } from "./lab.ts";
import { startProcess } from "./node-process.ts";
import { FORKY } from "./tools.ts";

const OCI = "application/vnd.oci.image";

/** A real image registry on the bridge. It speaks plain HTTP, so a guest reaches it as one of `registryMirrors`. */
export class Registry {
  readonly url: string;
  readonly #logFile: string;

  private constructor(url: string, logFile: string) {
    this.url = url;
    this.#logFile = logFile;
  }

  /** A lab can have one. It stops when the test ends. */
  static async start(lab: Lab): Promise<Registry> {
    const [home, addr] = [`${lab.sandbox.directory}/registry`, `${lab.network.gateway}:5000`];
    const config = { version: "0.1", storage: { filesystem: { rootdirectory: home } }, http: { addr } };
    writeFileSync(`${home}.yaml`, JSON.stringify(config));
    const logFile = startProcess(lab, `${FORKY}/usr/bin/docker-registry`, ["serve", `${home}.yaml`]);
    await until(() => readFileSync(logFile, "utf8").includes("listening on"), 60_000).catch((cause) => {
      throw new Error(`the registry did not start:\n${readFileSync(logFile, "utf8")}`, { cause });
    });
    return new Registry(`http://${addr}`, logFile);
  }

  /** `name` has no host, as in `team/app:1`. An image for one architecture gets no index. Returns its digest. */
  async push(name: string, image: Image, architectures = ["arm64", "amd64"]): Promise<string> {
    const [repository, tag] = name.split(":");
    const base = `${this.url}/v2/${repository}`;
    const upload = async (type: string, body: string | Buffer) => {
      const target = new URL((await send("POST", `${base}/blobs/uploads/`)).get("location"), base);
      const digest = digestOf(body);
      target.searchParams.set("digest", digest);
      await send("PUT", target, body);
      return { mediaType: `${OCI}.${type}`, digest, size: Buffer.byteLength(body) };
    };
    const put = async (type: string, fields: object, reference?: string) => {
      const mediaType = `${OCI}.${type}`;
      const body = JSON.stringify({ schemaVersion: 2, mediaType, ...fields });
      await send("PUT", `${base}/manifests/${reference ?? digestOf(body)}`, body, mediaType);
      return { mediaType, digest: digestOf(body), size: body.length };
    };
    // As with public images, a node holds only a part of what the index names.
    const manifests = [];
    for (const architecture of architectures) {
      const { layer, config } = imageBlobs(image, architecture);
      const manifest = await put(
        "manifest.v1+json",
        {
          config: await upload("config.v1+json", config),
          layers: [await upload("layer.v1.tar+gzip", layer)],
        },
        architectures.length === 1 ? tag : undefined,
      );
      manifests.push({ ...manifest, platform: { architecture, os: "linux" } });
    }
    return (architectures.length > 1 ? await put("index.v1+json", { manifests }, tag) : manifests[0]).digest;
  }

  /** The URL of the same registry behind a login, which is `USER:PASSWORD`. */
  async behindLogin(t, login: string): Promise<string> {
    const { hostname } = new URL(this.url);
    const server = createServer((asked, answer) => {
      const { url, method, headers } = asked;
      if (headers.authorization !== `Basic ${btoa(login)}`)
        return answer.writeHead(401, { "www-authenticate": 'Basic realm="lab"' }).end();
      return asked.pipe(
        request(this.url + url, { method, headers }, (reply) =>
          reply.pipe(answer.writeHead(reply.statusCode, reply.headers)),
        ),
      );
    });
    await once(server.listen(0, hostname), "listening");
    t.teardown(() => server.close().closeAllConnections());
    return `http://${hostname}:${server.address().port}`;
  }

  requests(): number {
    return readFileSync(this.#logFile, "utf8").match(/"(GET|HEAD) \/v2\//g).length;
  }

  /** The repositories whose manifests it has served. */
  pulled(): string[] {
    const served = readFileSync(this.#logFile, "utf8").matchAll(/"GET \/v2\/(\S+)\/manifests\/\S+ HTTP\S+" 200/g);
    return [...new Set([...served].map(([, repository]) => repository))];
  }
}

async function send(method: string, url: string | URL, body?, type = "application/octet-stream"): Promise<Headers> {
  const response = await fetch(url, { method, body, headers: { "content-type": type } });
  const text = await response.text();
  if (!response.ok) throw new Error(`${method} ${url} was answered with ${response.status}: ${text}`);
  return response.headers;
}
