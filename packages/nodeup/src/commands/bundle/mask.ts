import { redact } from "@nodeboot/daemon";

const MASK = "[masked]";
const SHORTEST = 4;
/** For secrets that this node never saved, such as a pod's token in kubelet's log. */
const SHAPES: readonly (readonly [RegExp, string])[] = [
  [/\b(Bearer|Basic) +[\w.~+/=-]{8,}/g, `$1 ${MASK}`],
  [
    /\beyJ[\w-]{8,}\.[\w.-]+|\bk8s-aws-v1\.[\w-]+|\b(AKIA|ASIA)[A-Z\d]{16}\b|\b[a-z\d]{6}\.(?=[a-z]*\d)[a-z\d]{16}\b/g,
    MASK,
  ],
  [
    /((?:password|passwd|secret|token|api[_-]?key|access[_-]?key|credentials?|\bauth)(?:\\?["'])?(?: ?= ?|(?<=["']): ?)(?:\\?["'])?)[^\s"'\\,;&]+/gi,
    `$1${MASK}`,
  ],
];
/** With capitals and digits, this is a line of a key or a long token, and not a hash or a path. */
const ENCODED = /[A-Za-z\d+/]{60,}=*/g;

/** Takes the given secrets out of a text, and whatever else has the shape of one. */
export function masker(secrets: Iterable<string>): (text: string) => string {
  // By their beginnings, so that one pass over the text serves any number of them.
  const byStart = new Map<string, string[]>();
  for (const secret of [...secrets].filter(({ length }) => length >= SHORTEST).sort((a, b) => b.length - a.length)) {
    const start = secret.slice(0, SHORTEST);
    if (!byStart.get(start)?.push(secret)) byStart.set(start, [secret]);
  }
  const withoutKnown = (text: string): string => {
    let [result, shownFrom] = ["", 0];
    for (let at = 0; at < text.length; at++) {
      const found = byStart.get(text.slice(at, at + SHORTEST))?.find((secret) => text.startsWith(secret, at));
      if (!found) continue;
      if (at >= shownFrom) result += text.slice(shownFrom, at) + MASK;
      shownFrom = Math.max(shownFrom, at + found.length);
    }
    return result + text.slice(shownFrom);
  };
  const withoutShapes = (text: string): string =>
    SHAPES.reduce((masked, [shape, replacement]) => masked.replace(shape, replacement), text).replace(ENCODED, (run) =>
      /[A-Z]/.test(run) && /\d/.test(run) ? MASK : run,
    );
  // Line by line, or the start of a key whose end is missing would take the rest of the log with it.
  return (text) => withoutShapes(withoutKnown(text).split("\n").map(redact).join("\n"));
}
