import type { Rejection } from "../cloud/sigv4.ts";
import type { Effect } from "../serving/service.ts";
import { AwsError, type Xml } from "./protocol.ts";

export type ServiceName = "route53" | "ec2" | "autoscaling" | "sts";

const SIGNATURE_CODES = {
  unsigned: "MissingAuthenticationToken",
  "unknown-key": "InvalidClientTokenId",
  expired: "ExpiredToken",
  skew: "SignatureDoesNotMatch",
  mismatch: "SignatureDoesNotMatch",
};

const KNOWN_ERRORS: Readonly<Record<string, readonly [status: number, message: string]>> = {
  Throttling: [400, "Rate exceeded"],
  PriorRequestNotComplete: [400, "The request was rejected because Route 53 was still processing a prior request."],
  RequestLimitExceeded: [503, "Request limit exceeded."],
  ExpiredToken: [403, "The security token included in the request is expired"],
  AccessDenied: [403, "Access denied"],
  UnauthorizedOperation: [403, "You are not authorized to perform this operation."],
  NoSuchHostedZone: [404, "No hosted zone found"],
  InternalFailure: [500, "The request processing has failed because of an unknown error, exception or failure."],
  ServiceUnavailable: [503, "Service is unavailable. Please try again later."],
};

export function injectedError({ status, code, message }: Effect): AwsError {
  const name = code ?? (status === 503 ? "ServiceUnavailable" : "InternalFailure");
  const [usualStatus, usualMessage] = KNOWN_ERRORS[name] ?? [400, name];
  return new AwsError(status ?? usualStatus, name, message ?? usualMessage);
}

export function signatureError(service: ServiceName, { reason, message }: Rejection): AwsError {
  if (service !== "ec2") return new AwsError(403, SIGNATURE_CODES[reason], message);
  if (reason === "expired" || reason === "skew") return new AwsError(400, "RequestExpired", "Request has expired.");
  return new AwsError(401, "AuthFailure", "AWS was not able to validate the provided access credentials");
}

export function denial(service: ServiceName, caller: string, action: string, resource: string | undefined): AwsError {
  const message =
    `User: ${caller} is not authorized to perform: ${action}${resource ? ` on resource: ${resource}` : ""} ` +
    `because no identity-based policy allows the ${action} action`;
  if (service !== "ec2") return new AwsError(403, "AccessDenied", message);
  return new AwsError(403, "UnauthorizedOperation", `You are not authorized to perform this operation. ${message}`);
}

export function errorDocument(service: ServiceName, error: AwsError, requestId: string): Xml {
  const detail = { Code: error.code, Message: error.message };
  if (error.document) return error.document;
  if (service === "ec2") return { Response: { Errors: { Error: detail }, RequestID: requestId } };
  const Type = error.status < 500 ? "Sender" : "Receiver";
  return { ErrorResponse: { Error: { Type, ...detail }, RequestId: requestId } };
}
