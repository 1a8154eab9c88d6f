import { createReadStream } from "node:fs";
import { errorCode, errorMessage, readLimited } from "@nodeboot/daemon";
import { CONFIG_SIZE_LIMIT } from "@nodeboot/kops";
import { type KeeperRole, mergeModels, type Model, type NodeRole } from "../model.ts";
import { readTemplates } from "./cloudformation/index.ts";
import { type Field, Unreadable } from "./field.ts";
import { type Content, readContent } from "./file.ts";

export interface Inputs {
  readonly files: readonly string[];
  readonly role: NodeRole | undefined;
  readonly parameters: ReadonlyMap<string, string>;
}

export interface UnreadFile {
  readonly file: string;
  readonly reason: string;
}

/** A file that cannot be read is left out, and the others are still read. */
export async function readModel({
  files,
  role,
  parameters,
}: Inputs): Promise<{ model: Model; unreadable: UnreadFile[] }> {
  const unreadable: UnreadFile[] = [];
  const contents: Content[] = [];
  for (const file of new Set(files)) {
    try {
      const bytes = await readLimited(file === "-" ? process.stdin : createReadStream(file), CONFIG_SIZE_LIMIT, "it");
      contents.push(...(await readContent(bytes, file, role)));
    } catch (error) {
      if (!(error instanceof Unreadable) && !errorCode(error)) throw error;
      unreadable.push({ file, reason: errorMessage(error) });
    }
  }

  const readAllThatCanBe = async (templates: readonly Field[]): Promise<Model> => {
    try {
      return await readTemplates(templates, parameters);
    } catch (error) {
      if (!(error instanceof Unreadable) || !error.file) throw error;
      unreadable.push({ file: error.file, reason: error.message });
      return readAllThatCanBe(templates.filter(({ file }) => file !== error.file));
    }
  };
  const stacks = await readAllThatCanBe(contents.flatMap(({ template }) => template ?? []));
  const keeperRoles = roleWith(contents.flatMap(({ policy }) => policy ?? []));
  return { model: mergeModels([stacks, ...contents.flatMap(({ model }) => model ?? []), { keeperRoles }]), unreadable };
}

/** All the given policies belong to one role. */
function roleWith(policies: readonly NonNullable<Content["policy"]>[]): KeeperRole[] {
  const statements = policies.flatMap((policy) => policy.statements);
  return policies
    .slice(0, 1)
    .map(({ at }) => ({ at, name: "the control-plane role", cluster: undefined, statements, unseen: [] }));
}
