import { stringify } from "yaml";

/** Lines of YAML. All text is quoted, so that no reader takes `on` or `1e3` for anything else. */
export function renderYaml(value: unknown): string[] {
  const text = stringify(value, {
    version: "1.1",
    defaultStringType: "QUOTE_DOUBLE",
    defaultKeyType: "PLAIN",
    aliasDuplicateObjects: false,
    lineWidth: 0,
  });
  return text.trimEnd().split("\n");
}
