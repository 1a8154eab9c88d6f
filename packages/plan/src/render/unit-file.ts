import { DaemonError } from "@nodeboot/daemon";
import { renderCommand, type WordsOf } from "./command-line.ts";

type Value = string | number | { readonly command: readonly (string | WordsOf)[] };

/** Sections of settings. A list repeats its key. */
export type UnitFile = Readonly<Record<string, Readonly<Record<string, Value | Value[]>>>>;

/** The lines of a unit file. No value can start another setting or be taken for a specifier. */
export function renderUnit(sections: UnitFile): string[] {
  return Object.entries(sections).flatMap(([section, settings]) => [
    "",
    `[${section}]`,
    ...Object.entries(settings).flatMap(([key, values]) =>
      [values].flat().map((value) => `${key}=${renderValue(key, value)}`),
    ),
  ]);
}

function renderValue(key: string, value: Value): string {
  if (typeof value === "object") return renderCommand(value.command);
  const text = String(value);
  if (/\p{Cc}|\\\s*$/u.test(text)) {
    throw new DaemonError("CONFIG_INVALID", `a unit's ${key}= cannot hold a control character or end in a backslash`, {
      retryable: false,
    });
  }
  return text.replaceAll("%", "%%");
}
