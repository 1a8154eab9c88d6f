import type { Finding } from "./findings.ts";
import type { UnreadFile } from "./readers/index.ts";

export interface Report {
  readonly errors: number;
  readonly warnings: number;
  readonly notChecked: number;
  readonly unreadable: readonly UnreadFile[];
  readonly findings: readonly Finding[];
}

export function reportOn(findings: readonly Finding[], unreadable: readonly UnreadFile[]): Report {
  const count = (severity: Finding["severity"]): number =>
    findings.filter((finding) => finding.severity === severity).length;
  return { errors: count("error"), warnings: count("warning"), notChecked: count("not checked"), unreadable, findings };
}

export function exitStatus({ unreadable, errors }: Report): number {
  return unreadable.length > 0 ? 2 : errors > 0 ? 1 : 0;
}

export function renderText({ findings, errors, warnings, notChecked, unreadable }: Report): string {
  const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;
  const lines = findings.flatMap(({ severity, code, file, path, message, consequence, fix }) => [
    `${severity} ${code} ${file}${path && `: ${path}`}`,
    `  ${message}`,
    ...(fix ? [`  consequence: ${consequence}`, `  fix: ${fix}`] : []),
    "",
  ]);
  const unread = unreadable.length > 0 ? `, ${counted(unreadable.length, "file")} not read` : "";
  lines.push(`${counted(errors, "error")}, ${counted(warnings, "warning")}, ${notChecked} not checked${unread}`);
  // A name in a file must not be able to forge a line or drive the terminal.
  return lines.map((line) => line.replace(/\p{Cc}/gu, "?")).join("\n");
}
