import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { configHash, parseBootConfig, parseNodeupConfig } from "@nodeboot/kops";
import { notChecked } from "../findings.ts";
import type { Model, NodeRole, Statement } from "../model.ts";
import { readAwsCluster } from "./cluster-api.ts";
import { parseDocuments } from "./documents.ts";
import { Field, isMap, Unreadable } from "./field.ts";
import { readInstanceGroup, readKopsCluster } from "./kops.ts";
import { policyIn, readStatements } from "./policy.ts";
import { fromBase64, isCompressed, looksLikeUserData, readUserData } from "./user-data.ts";

/** What a file holds. Templates and policies make sense only together with those of the other files. */
export interface Content {
  readonly model?: Partial<Model>;
  readonly template?: Field;
  readonly policy?: { readonly at: Field["at"]; readonly statements: readonly Statement[] };
}

const OBJECTS = new Map([
  ["kops cluster", readKopsCluster],
  ["kops instancegroup", readInstanceGroup],
  ["infrastructure awscluster", readAwsCluster],
]);
const KINDS =
  "a CloudFormation template, a kOps or AWSCluster manifest, an IAM policy, user data or a nodeupconfig.yaml";

/** Chooses the reader by the content alone. */
export async function readContent(bytes: Buffer, file: string, role: NodeRole | undefined): Promise<Content[]> {
  const at = { file, path: "" };
  const text = legacyHookDecode(bytes, "utf-8").replace(/\r\n?/g, "\n");
  const userData = [bytes, Buffer.from(text), fromBase64(text)].find(
    (candidate) => candidate && (isCompressed(candidate) || looksLikeUserData(candidate.toString())),
  );
  if (userData) return [{ model: { userData: [await readUserData(userData, at)] } }];

  const documents = parseDocuments(text)
    .filter(isMap)
    .map((document) => new Field(document, file));
  const [first] = documents;
  if (first?.get("NodeupConfigHash").or(first.get("InstanceGroupRole")).exists) {
    return [{ model: { userData: [{ at, parts: [], boot: parseBootConfig(text) }] } }];
  }
  if (first?.get("KubeletConfig").or(first.get("KeypairIDs")).exists) {
    const hashes = [bytes, text, `${text.trim()}\n`].map(configHash);
    return [{ model: { configs: [{ at, hashes, config: parseNodeupConfig(text) }] } }];
  }
  const contents = documents
    .flatMap((document) => (document.get("kind").raw === "List" ? document.get("items").items() : document))
    .map((document) => ({ document, content: readDocument(document, role) }));
  if (contents.every(({ content }) => !content))
    throw new Unreadable(documents.length === 0 && !text.trim() ? "it is empty" : `it is not ${KINDS}`);
  if (contents.filter(({ content }) => content?.template).length > 1)
    throw new Unreadable("it holds more than one template");
  const others = new Set(
    contents.flatMap(({ document, content }) => (content ? [] : (document.get("kind").text ?? "no kind"))),
  );
  const skipped =
    others.size > 0 ? [notChecked("NOT_READ", at, `documents of other kinds: ${[...others].join(", ")}`)] : [];
  return [...contents.flatMap(({ content }) => content ?? []), { model: { findings: skipped } }];
}

function readDocument(document: Field, role: NodeRole | undefined): Content | undefined {
  const { file, at } = document;
  const kind = document.get("kind").text;
  if (kind !== undefined) {
    const [group] = document.get("apiVersion").text?.split(/[./]/) ?? [];
    const named = new Field(document.raw, file, `${kind}/${document.get("metadata", "name").text ?? ""}`);
    const model = OBJECTS.get(`${group} ${kind}`.toLowerCase())?.(named);
    return model && { model };
  }
  if (isMap(document.get("Resources").raw) || document.get("AWSTemplateFormatVersion").exists)
    return { template: document };
  const statements = policyIn(document).get("Statement");
  if (statements.exists) {
    if (!role) throw new Unreadable("it is an IAM policy; say whose, with --role=control-plane or --role=node");
    const policy = { at: statements.at, statements: readStatements(statements) };
    // A worker joins with no permission at all.
    return role === "control-plane" ? { policy } : {};
  }
  const isSchema = isMap(document.get("properties").raw) && document.get("properties", "apiVersion").exists;
  return isSchema
    ? { model: { findings: [notChecked("NOT_READ", at, "this is the schema of an object, and not an object")] } }
    : undefined;
}
