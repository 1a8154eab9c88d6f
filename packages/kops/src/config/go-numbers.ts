const INTEGER = /^([-+]?)(0x[\da-f]+|0b[01]+|0o[0-7]+|\d+)$/i;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;
const DOTTED_FLOAT = /^\.\d+(_\d+)*(e[-+]?\d+(_\d+)*)?$/i;

/** An unquoted scalar as go-yaml reads it: text, unless it is a number that fits. Go writes such text unquoted. */
export function readNumber(text: string): bigint | number | string {
  if (/^[-+]?\.(inf|Inf|INF)$/.test(text)) return text.startsWith("-") ? -Infinity : Infinity;
  if (/^\.(nan|NaN|NAN)$/.test(text)) return NaN;
  if (text.startsWith(".") && !DOTTED_FLOAT.test(text)) return text;
  const plain = text.replaceAll("_", "");
  const isFloat = FLOAT.test(plain) && Number.isFinite(Number(plain));
  const [, sign, digits] = INTEGER.exec(plain) ?? [];
  if (digits === undefined) return isFloat ? Number(plain) : text;

  const literal = digits.replace(/^0(?=[0-7]+$)/, "0o");
  if (Number(literal) <= 2 ** 64) {
    const value = BigInt(literal) * (sign === "-" ? -1n : 1n);
    if (value >= -(2n ** 63n) && value < 2n ** (sign ? 63n : 64n)) return value;
  }
  // Go would round these to a float. Such a run of digits is an id, so none is lost here.
  return isFloat ? BigInt(plain) : text;
}

/** What Go puts in a text field that is given a float: the shortest spelling at 32 bits. */
export function floatAsText(value: number): string {
  const single = Math.fround(value);
  if (!Number.isFinite(single))
    return String(single)
      .replace(/^Infinity/, "+Inf")
      .replace("Infinity", "Inf");
  let precision = 1;
  while (Math.fround(Number(single.toPrecision(precision))) !== single) precision++;
  const shortest = Number(single.toPrecision(precision));
  const plain = shortest === 0 || (Math.abs(shortest) >= 1e-4 && Math.abs(shortest) < 1e6);
  return plain ? String(shortest) : shortest.toExponential().replace(/(?<=e[-+])\d$/, "0$&");
}
