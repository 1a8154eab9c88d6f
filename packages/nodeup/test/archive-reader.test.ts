import { randomBytes } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import { tarGz } from "@nodeboot/sandbox";
import t from "tap";
import { readArchive } from "../src/downloads/archive.ts";

t.test("a download that fails while a member is being written ends the reading", async (t) => {
  let beginWriting;
  const writing = new Promise((resolve) => (beginWriting = resolve));
  async function* download() {
    yield Buffer.from(tarGz({ big: randomBytes(200_000).toString("hex") }).subarray(0, 100_000));
    await writing;
    throw new Error("the disk is full");
  }
  const visit = async (_, content) => {
    for await (const chunk of content) {
      beginWriting(chunk);
      for (let turn = 0; turn < 10; turn++) await nextTurn();
    }
  };
  await t.rejects(readArchive(download(), "it", visit, new AbortController().signal), /the disk is full/);
});
