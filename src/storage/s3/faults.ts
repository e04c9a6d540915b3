import { S3ServiceException } from "@aws-sdk/client-s3";
import { codeOf, DrillError, messageOf } from "../../core/errors.ts";

/** An answer that arrived whole but cannot be used, so that asking again would not help. */
export class WrongAnswer extends Error {}

const CREDENTIALS_HINT =
  "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or give this machine a role.";
const HINTS: Record<string, string> = {
  CredentialsProviderError: CREDENTIALS_HINT,
  InvalidAccessKeyId: CREDENTIALS_HINT,
  SignatureDoesNotMatch: CREDENTIALS_HINT,
  AccessDenied: "Check the credentials and the bucket's policy; reading needs s3:ListBucket and s3:GetObject.",
  InvalidObjectState: "The object is in an archive storage class: restore it first, and count that wait in the RTO.",
  NoSuchBucket: "Check the bucket's name, and AWS_ENDPOINT_URL if the store is not Amazon's.",
  PreconditionFailed: "The object was replaced while it was being read; run the drill again.",
  RequestTimeTooSkewed: "Set this machine's clock.",
};

export function isWorthRetrying(error: unknown): boolean {
  if (error instanceof WrongAnswer || nameOf(error) === "CredentialsProviderError") return false;
  if (!(error instanceof S3ServiceException)) return true;
  const status = error.$metadata.httpStatusCode ?? 500;
  return status === 408 || status === 429 || (status >= 500 && status !== 501) || error.name === "RequestTimeout";
}

/** How long the store asked us to stay away, in seconds or until a date; 0 if it did not. */
export function retryAfterMs(error: unknown): number {
  const asked = (error instanceof S3ServiceException && error.$response?.headers["retry-after"]) || "0";
  return Math.max(0, /^\d+$/.test(asked) ? Number(asked) * 1000 : Date.parse(asked) - Date.now() || 0);
}

/** The store's name for a refusal that `Resilience` passed on, such as NoSuchKey. */
export function refusalOf(error: unknown): string | undefined {
  return error instanceof DrillError && error.cause instanceof S3ServiceException ? error.cause.name : undefined;
}

export function unavailable(subject: string, cause: unknown, why = ""): DrillError {
  const hint = HINTS[nameOf(cause)] ?? "Check that the store is up, and AWS_ENDPOINT_URL and AWS_REGION.";
  return new DrillError("source-unavailable", `${subject} is unavailable${why}: ${describe(cause)}`, hint, { cause });
}

function describe(error: unknown): string {
  if (!(error instanceof S3ServiceException)) return messageOf(error).split("\n")[0] || String(codeOf(error));
  const words = [error.name, error.message].filter((word) => !word.startsWith("Unknown"));
  return [`HTTP ${error.$metadata.httpStatusCode}`, ...words].join(", ");
}

function nameOf(error: unknown): string {
  return error instanceof Error ? error.name : "";
}
