/** The address and the names on one line of a hosts file. A comment or an empty line has no names. */
export function parseHostsLine(line: string): { address: string; names: string[] } {
  const [address = "", ...names] = line.replace(/#.*/, "").trim().split(/\s+/);
  return { address, names };
}
