/** Undefined for text that is absent or not JSON. The parser's own message would quote the text, which may be secret. */
export function parseJson(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? "");
  } catch {
    return undefined;
  }
}
