import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { get } from "node:https";
import { isIP } from "node:net";
import { checkServerIdentity } from "node:tls";
import { type Clock, DaemonError, errorMessage, MiB, readReply, withoutBrackets, withTimeout } from "@nodeboot/daemon";
import type { Credential } from "../pki/certificates.ts";
import type { Examination } from "./examination.ts";

const REPLY_LIMIT = 4 * MiB;

/** One address of a server that doctor reads from. */
export interface Peer {
  readonly server: URL;
  readonly address: string;
  readonly caBundle: string;
  readonly credential?: Credential;
  readonly unreachable: (message: string) => DaemonError;
}

export interface PeerReply {
  readonly status: number | undefined;
  readonly body: string;
}

/** One GET, never through a proxy, from a server that proves its name by the given CA. */
export async function probe(
  path: string,
  peer: Peer,
  exam: Pick<Examination, "patienceMs" | "signal"> & { services: { clock: Clock } },
): Promise<PeerReply> {
  const { server, address, caBundle, credential } = peer;
  const name = withoutBrackets(server.hostname);
  const port = server.port || 443;
  try {
    return await withTimeout(exam.services.clock, exam.patienceMs, exam.signal, async (signal) => {
      const request = get({
        host: address,
        port,
        path,
        headers: { host: server.host },
        servername: isIP(name) ? "" : name,
        checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
        rejectUnauthorized: true,
        // A list, because an empty text would mean the public CAs.
        ca: [caBundle],
        cert: credential?.certificate,
        key: credential?.key,
        agent: false,
        signal,
      });
      // Once there is a response, its stream reports any failure.
      request.on("error", () => {});
      const [response] = (await once(request, "response")) as [IncomingMessage];
      const body = await readReply(response, REPLY_LIMIT, `the reply from ${name}`);
      return { status: response.statusCode, body: body.toString() };
    });
  } catch (error) {
    if (error instanceof DaemonError) throw error;
    throw peer.unreachable(
      `${name === address ? name : `${name} at ${address}`}, port ${port}: ${errorMessage(error)}`,
    );
  }
}
