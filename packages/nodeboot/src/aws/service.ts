import { AwsError, classifyAwsFailure, type Service } from "@nodeboot/aws";
import { backoff, type Runtime, sleep, withTimeout } from "@nodeboot/daemon";
import type { TokenBucket } from "./token-bucket.ts";

const CALL_TIMEOUT_MS = 20_000;
const TRIES: Partial<Record<string, number>> = { AWS_THROTTLED: 8, AWS_UNREACHABLE: 2 };
const SERVER_ERROR = /^(Internal(Error|Failure)|(Service)?Unavailable|Unknown)$/;

interface Client {
  send(command: never, options: { abortSignal: AbortSignal }): Promise<unknown>;
}

/** Each call keeps to its share of the account's request rate, and is tried again where that can help. */
export function service<Commands extends Record<string, unknown>>(
  name: string,
  commands: Commands,
  client: Client,
  bucketOf: (action: string) => TokenBucket,
  { clock, random }: Runtime,
): Service<Commands> {
  return async (action: unknown, input: unknown, signal: AbortSignal): Promise<never> => {
    const Command = commands[`${String(action)}Command`] as new (input: unknown) => never;
    for (let tries = 1; ; tries++) {
      await bucketOf(String(action)).take(signal);
      try {
        const send = (abortSignal: AbortSignal): Promise<unknown> => client.send(new Command(input), { abortSignal });
        return (await withTimeout(clock, CALL_TIMEOUT_MS, signal, send)) as never;
      } catch (error) {
        signal.throwIfAborted();
        const failure = classifyAwsFailure(`${name}:${String(action)}`, error, undefined);
        const isServerError = failure instanceof AwsError && SERVER_ERROR.test(failure.awsCode ?? "");
        if (tries >= (TRIES[failure.code] ?? (isServerError ? 3 : 1))) throw failure;
        await sleep(clock, backoff(tries, 500, 8000, random), signal);
      }
    }
  };
}
