/** The lines of a systemd EnvironmentFile. A shell that sources it gets the same values. */
export function renderEnvironment(variables: Readonly<Record<string, string>>): string[] {
  return Object.entries(variables).map(([name, value]) => `${name}="${value.replace(/["\\$`]/g, "\\$&")}"`);
}
