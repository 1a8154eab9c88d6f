import { basename, dirname } from "node:path";

const [FILE, DIRECTORY, LINK] = [0o100000, 0o040000, 0o120000];
const EMPTY = Buffer.alloc(0);

/** One for each code, since making an Error costs more than all the rest of a look-up. */
const errors = {};
const failure = (code) => (errors[code] ??= Object.assign(new Error(code), { code }));

class Entry {
  uid = 0;
  gid = 0;
  constructor(mode, bytes, stamp) {
    this.mode = mode;
    this.bytes = bytes;
    this.mtimeMs = this.ctimeMs = this.ino = stamp;
  }
  get size() {
    return this.bytes.length;
  }
  isFile() {
    return (this.mode & 0o170000) === FILE;
  }
  isDirectory() {
    return (this.mode & 0o170000) === DIRECTORY;
  }
  isSymbolicLink() {
    return (this.mode & 0o170000) === LINK;
  }
  copy() {
    return Object.assign(new Entry(0, EMPTY, 0), this);
  }
}

/**
 * A file system whose times are a counter: a real one's would make two runs of one seed differ.
 * Links are stored and never followed, since nodeup follows them itself. What is written survives a power cut.
 */
export class Disk {
  entries = new Map([["/", new Entry(DIRECTORY | 0o755, EMPTY, 0)]]);
  #stamp = 0;

  copy() {
    const disk = new Disk();
    for (const [path, entry] of this.entries) disk.entries.set(path, entry.copy());
    disk.#stamp = this.#stamp;
    return disk;
  }

  text(path) {
    return this.entries.get(path)?.bytes.toString();
  }

  put(path, content, mode = 0o644) {
    this.mkdir(dirname(path), { recursive: true });
    this.entries.set(path, new Entry(FILE | mode, Buffer.from(content), ++this.#stamp));
  }

  entry(path) {
    const entry = this.entries.get(path);
    if (!entry) throw failure("ENOENT");
    return entry;
  }

  under(path) {
    return [...this.entries.keys()].filter((other) => other.startsWith(path === "/" ? path : `${path}/`));
  }

  change(entry, fields) {
    Object.assign(entry, fields, { ctimeMs: ++this.#stamp }, fields.bytes && { mtimeMs: this.#stamp });
  }

  #create(path, mode, bytes = EMPTY) {
    if (this.entries.has(path)) throw failure("EEXIST");
    if (!this.entry(dirname(path)).isDirectory()) throw failure("ENOTDIR");
    this.entries.set(path, new Entry(mode, bytes, ++this.#stamp));
  }

  open(path, flags = "r", mode = 0o644) {
    const creates = /^[wa]/.test(flags);
    if (creates && (flags.includes("x") || !this.entries.has(path))) this.#create(path, FILE | mode);
    if (flags[0] === "w") this.change(this.entry(path), { bytes: EMPTY });
    return this.entry(path);
  }

  mkdir(path, { recursive = false, mode = 0o755 } = {}) {
    if (recursive && this.entries.get(path)?.isDirectory()) return undefined;
    const first = recursive ? this.mkdir(dirname(path), { recursive, mode }) : undefined;
    this.#create(path, DIRECTORY | mode);
    return first ?? path;
  }

  readdir(path, { withFileTypes = false } = {}) {
    this.entry(path);
    const paths = this.under(path).filter((other) => dirname(other) === path);
    return paths
      .sort()
      .map((one) => (withFileTypes ? Object.assign(this.entry(one).copy(), { name: basename(one) }) : basename(one)));
  }

  readlink(path) {
    if (!this.entry(path).isSymbolicLink()) throw failure("EINVAL");
    return this.text(path);
  }

  symlink(target, path) {
    this.#create(path, LINK | 0o777, Buffer.from(target));
  }

  rename(from, to) {
    const entry = this.entry(from);
    this.entry(dirname(to));
    this.entries.delete(from);
    this.entries.set(to, entry);
    this.change(entry, {});
  }

  rm(path, { force = false, recursive = false } = {}) {
    if (force && !this.entries.has(path)) return;
    if (this.entry(path).isDirectory()) {
      if (!recursive) throw failure("ERR_FS_EISDIR");
      for (const other of this.under(path)) this.entries.delete(other);
    }
    this.entries.delete(path);
  }

  rmdir(path) {
    if (this.under(path).length > 0) throw failure("ENOTEMPTY");
    this.rm(path, { recursive: true });
  }
}
