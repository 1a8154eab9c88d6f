import { notChecked } from "../../findings.ts";
import type { Model } from "../../model.ts";
import type { Field } from "../field.ts";
import type { Resource } from "../resources/catalogue.ts";
import { Stack } from "./stacks.ts";

export interface Stacks {
  readonly resources: readonly Resource[];
  readonly model: Partial<Model>;
  /** By file. */
  readonly fromKubeAws: ReadonlySet<string>;
}

/** Evaluates the templates together, since one may import from another. */
export function evaluateTemplates(templates: readonly Field[], parameters: ReadonlyMap<string, string>): Stacks {
  const stacks: Stack[] = [];
  for (const template of templates) stacks.push(new Stack(template, stacks, parameters));
  const resources = stacks.flatMap((stack) => stack.evaluateResources());
  const macros = templates.flatMap((template) => [
    template.get("Transform"),
    ...template
      .get("Resources")
      .entries()
      .flatMap(([name, loop]) => (name.startsWith("Fn::") ? loop : [])),
  ]);
  return {
    resources,
    model: {
      imports: stacks.flatMap(({ imports }) => imports),
      findings: macros
        .filter(({ exists }) => exists)
        .map(({ at }) => notChecked("NOT_READ", at, "only CloudFormation can expand this")),
    },
    fromKubeAws: new Set(
      templates.filter((template) => template.get("Description").text?.startsWith("kube-aws")).map(({ file }) => file),
    ),
  };
}
