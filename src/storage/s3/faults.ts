import { S3ServiceException } from "@aws-sdk/client-s3";
import { codeOf, messageOf } from "../../core/errors.ts";
import { isTransientStatus, retryAfterMs } from "../../core/retry.ts";
import type { StoreFault } from "../remote/driver.ts";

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
const KINDS: Record<string, StoreFault["kind"]> = {
  CredentialsProviderError: "refused",
  InvalidRange: "empty",
  NoSuchKey: "absent",
  RequestTimeout: "transient",
};
const NOT_IMPLEMENTED = 501;

export function explain(error: unknown): StoreFault {
  const name = error instanceof Error ? error.name : "";
  const hint = HINTS[name] ?? "Check that the store is up, and AWS_ENDPOINT_URL and AWS_REGION.";
  if (!(error instanceof S3ServiceException)) {
    const text = messageOf(error).split("\n")[0] || String(codeOf(error));
    return { kind: KINDS[name] ?? "transient", text, hint, retryAfterMs: 0 };
  }
  const status = error.$metadata.httpStatusCode ?? 500;
  const words = [name, error.message].filter((word) => !word.startsWith("Unknown"));
  return {
    kind: KINDS[name] ?? (isTransientStatus(status) && status !== NOT_IMPLEMENTED ? "transient" : "refused"),
    text: [`HTTP ${error.$metadata.httpStatusCode}`, ...words].join(", "),
    hint,
    retryAfterMs: retryAfterMs(error.$response?.headers["retry-after"]),
  };
}
