import type { IncomingHttpHeaders } from "node:http2";
import { connect } from "node:net";
import { unescape } from "node:querystring";
import { MiB, readReply } from "@nodeboot/daemon";
import { PbfWriter } from "pbf";

export interface Login {
  readonly username: string;
  readonly password: string;
}

/** The fields of a protobuf message, by their numbers. */
interface Message {
  readonly [field: number]: string | Message | undefined;
}

/** containerd's images as kubelet asks for them, so with every mirror and login of containerd's config. ctr reads none. */
export class CriImages {
  readonly #socket: string;

  constructor(socket: string) {
    this.#socket = socket;
  }

  async has(image: string, signal: AbortSignal): Promise<boolean> {
    return (await this.#call("ImageStatus", { 1: { 1: image } }, signal)).length > 0;
  }

  async pull(image: string, login: Login | undefined, signal: AbortSignal): Promise<void> {
    await this.#call("PullImage", { 1: { 1: image }, 2: login && { 1: login.username, 2: login.password } }, signal);
  }

  /** One unary gRPC call: each message follows a flag byte and its length. */
  async #call(method: string, message: Message, signal: AbortSignal): Promise<Buffer> {
    const http2 = await import("node:http2");
    const session = http2
      .connect("http://localhost", { createConnection: () => connect(this.#socket) })
      .on("error", () => {});
    try {
      const writer = new PbfWriter();
      write(message, writer);
      const [header, body] = [Buffer.alloc(5), writer.finish()];
      header.writeUInt32BE(body.length, 1);
      const headers = {
        ":method": "POST",
        ":path": `/runtime.v1.ImageService/${method}`,
        "content-type": "application/grpc",
        te: "trailers",
      };
      const stream = session.request(headers, { signal }).end(Buffer.concat([header, body]));
      const said: IncomingHttpHeaders = {};
      for (const event of ["response", "trailers"])
        stream.on(event, (more: IncomingHttpHeaders) => Object.assign(said, more));
      const reply = await readReply(stream, MiB, "containerd's reply");
      if (said["grpc-status"] !== "0")
        throw new Error(unescape(String(said["grpc-message"] ?? "containerd gave no answer")));
      return reply.subarray(header.length);
    } finally {
      session.destroy();
    }
  }
}

function write(message: Message, writer: PbfWriter): void {
  for (const [field, value] of Object.entries(message) as [string, Message[number]][]) {
    if (typeof value === "string") writer.writeStringField(Number(field), value);
    else if (value) writer.writeMessage(Number(field), write, value);
  }
}
