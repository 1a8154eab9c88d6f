import { gzipSync } from "node:zlib";
import { Header, type HeaderData, Pax } from "tar";

export type Member = string | Buffer | (Pick<HeaderData, "mode" | "type" | "linkpath"> & { body?: string | Buffer });

const BLOCK = 512;

/** The same bytes for the same members. Names are kept as given; one that ends in `/` is a directory. */
export function tarGz(members: Readonly<Record<string, Member>>): Buffer {
  const blocks = Object.entries(members).flatMap(([path, member]) => {
    const { body = "", ...fields } = typeof member === "string" || Buffer.isBuffer(member) ? { body: member } : member;
    const bytes = Buffer.from(body);
    const type = path.endsWith("/") ? "Directory" : "File";
    const data: HeaderData = {
      path,
      type,
      mode: 0o755,
      uid: 0,
      gid: 0,
      mtime: new Date(0),
      size: bytes.length,
      ...fields,
    };
    const header = Buffer.alloc(BLOCK);
    const extended = new Header(data).encode(header) ? [new Pax(data).encode()] : [];
    return [...extended, header, bytes, Buffer.alloc((BLOCK - (bytes.length % BLOCK)) % BLOCK)];
  });
  return gzipSync(Buffer.concat([...blocks, Buffer.alloc(2 * BLOCK)]));
}
