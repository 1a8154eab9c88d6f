export interface Elf {
  /** As Node names it. Undefined for any that EC2 does not offer. */
  readonly arch: "x64" | "arm64" | undefined;
  /** The shared libraries that it needs. */
  readonly libraries: readonly string[];
}

const MAGIC_64_LITTLE_ENDIAN = Buffer.from("\x7fELF\x02\x01", "latin1");
const MACHINES: Record<number, Elf["arch"]> = { 62: "x64", 183: "arm64" };
const [SHT_DYNAMIC, DT_NEEDED, DYNAMIC_ENTRY_BYTES] = [6, 1, 16];

/** Undefined unless the bytes are a whole 64-bit ELF file. ldd would do this only for the machine's own architecture. */
export function readElf(bytes: Buffer): Elf | undefined {
  if (bytes.length < 64 || !bytes.subarray(0, 6).equals(MAGIC_64_LITTLE_ENDIAN)) return undefined;
  const word = (at: number): number => Number(bytes.readBigUInt64LE(at));
  const section = (index: number): number => word(0x28) + index * bytes.readUInt16LE(0x3a);
  const count = bytes.readUInt16LE(0x3c);
  if (section(count) > bytes.length) return undefined;

  const libraries: string[] = [];
  for (let index = 0; index < count; index++) {
    const header = section(index);
    if (bytes.readUInt32LE(header + 4) !== SHT_DYNAMIC) continue;
    const [start, size] = [word(header + 0x18), word(header + 0x20)];
    const strings = word(section(bytes.readUInt32LE(header + 0x28)) + 0x18);
    for (let at = start; at < start + size; at += DYNAMIC_ENTRY_BYTES) {
      if (word(at) !== DT_NEEDED) continue;
      const name = strings + word(at + 8);
      libraries.push(bytes.toString("latin1", name, bytes.indexOf(0, name)));
    }
  }
  return { arch: MACHINES[bytes.readUInt16LE(0x12)], libraries };
}
