import { readYamlDocuments } from "@nodeboot/kops";
import { type Document, isCollection, isScalar, Pair, Scalar, visit, YAMLMap } from "yaml";
import { Unreadable } from "./field.ts";

/** YAML or JSON, as plain data. Empty documents are left out. */
export function parseDocuments(text: string): unknown[] {
  const parsed = readYamlDocuments(text, expandShortTags);
  if (!parsed.ok) throw new Unreadable(`it ${parsed.problems[0]?.message.replace("valid YAML", "valid YAML or JSON")}`);
  return parsed.value.filter((document) => document !== null);
}

/** Rewrites CloudFormation's `!Sub x` as `Fn::Sub: x`. */
function expandShortTags(document: Document): void {
  visit(document, (_, node) => {
    if (!isScalar(node) && !isCollection(node)) return undefined;
    const name = /^!(\w+)$/.exec(node.tag ?? "")?.[1];
    if (!name) return undefined;
    const call = Object.assign(new YAMLMap(), { anchor: node.anchor });
    node.tag = node.anchor = undefined;
    call.items.push(new Pair(new Scalar(name === "Ref" || name === "Condition" ? name : `Fn::${name}`), node));
    return call;
  });
}
