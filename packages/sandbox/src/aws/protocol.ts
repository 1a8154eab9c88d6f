import { XMLBuilder } from "fast-xml-parser";
import type { Session } from "../cloud/cloud.ts";

export type Xml = Record<string, unknown>;

export class AwsError extends Error {
  readonly status: number;
  readonly code: string;
  /** Replaces the service's usual error document. */
  readonly document: Xml | undefined;

  constructor(status: number, code: string, message: string, document?: Xml) {
    super(message);
    this.status = status;
    this.code = code;
    this.document = document;
  }
}

/** A request that a service has recognised. */
export interface Operation {
  readonly action: string;
  readonly params: Readonly<Record<string, string>>;
  /** The ARN that a denial names, if the action has one. */
  readonly resource?: string;
  readonly zoneId?: string;
  /** Returns the children of the reply's root element, or throws an AwsError. */
  run(caller: Session): Xml;
}

const builder = new XMLBuilder({ ignoreAttributes: false });

export function renderXml(document: Xml): string {
  return `<?xml version="1.0" encoding="UTF-8"?>\n${builder.build(document)}`;
}

/** The values of `Name.1`, `Name.2` and so on. */
export function listParam(params: Operation["params"], name: string): string[] {
  const values: string[] = [];
  for (let value; (value = params[`${name}.${values.length + 1}`]) !== undefined;) values.push(value);
  return values;
}
