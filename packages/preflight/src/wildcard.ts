/** IAM's `*` and `?`. A regular expression would take exponential time on a pattern with many stars. */
export function matchesWildcard(pattern: string, text: string): boolean {
  let [inPattern, inText, star, starCovers] = [0, 0, -1, 0];
  while (inText < text.length) {
    const wanted = pattern[inPattern];
    if (wanted === "*") [star, starCovers] = [inPattern++, inText];
    else if (wanted === "?" || wanted === text[inText]) [inPattern, inText] = [inPattern + 1, inText + 1];
    else if (star >= 0) [inPattern, inText] = [star + 1, ++starCovers];
    else return false;
  }
  return /^\**$/.test(pattern.slice(inPattern));
}
