import { readFile } from "node:fs/promises";
import { S3Client } from "@aws-sdk/client-s3";
import { type Limits, Resilience } from "../remote/resilience.ts";
import { unavailable } from "./faults.ts";

const CONNECT_MS = 3000;
const SILENCE_MS = 15_000;

/** A prefix in a bucket, with a client that never retries: send every request through `resilience`. */
export class Bucket {
  readonly name: string;
  /** Empty, or ending in `/`. */
  readonly prefix: string;

  constructor(
    url: string,
    readonly client: S3Client,
    readonly resilience: Resilience,
  ) {
    const [name = "", ...folders] = url.slice("s3://".length).replace(/\/+$/, "").split("/");
    this.name = name;
    this.prefix = folders.map((folder) => `${folder}/`).join("");
  }

  keyOf(path: string): string {
    return this.prefix + path;
  }

  urlOf(path: string): string {
    return `s3://${this.name}/${this.keyOf(path)}`;
  }

  close(): void {
    this.client.destroy();
  }
}

/** Takes credentials, region and endpoint from where the AWS tools do. It sends nothing yet. */
export async function openBucket(url: string, limits?: Limits): Promise<Bucket> {
  // The SDK would print a notice about its own future releases into the middle of a drill's progress.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  try {
    return new Bucket(url, await configureClient(), new Resilience(limits));
  } catch (error) {
    throw unavailable(url, error, ", because of the AWS settings");
  }
}

async function configureClient(): Promise<S3Client> {
  const { AWS_REGION, AWS_DEFAULT_REGION, AWS_CA_BUNDLE } = process.env;
  const { config } = new S3Client({});
  const endpoint = await config.serviceConfiguredEndpoint?.();
  if (endpoint && !/^https?:\/\/./i.test(endpoint)) throw new Error("the endpoint must start with https:// or http://");
  const agent = { maxSockets: Number.POSITIVE_INFINITY };
  return new S3Client({
    region: AWS_REGION || AWS_DEFAULT_REGION || (await config.region().catch(() => "us-east-1")),
    followRegionRedirects: true,
    // Other stores seldom have a DNS name for each bucket, or the checksums that Amazon added later.
    forcePathStyle: Boolean(endpoint),
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    maxAttempts: 1,
    retryMode: "standard",
    requestHandler: {
      connectionTimeout: CONNECT_MS,
      socketTimeout: SILENCE_MS,
      httpAgent: agent,
      httpsAgent: { ...agent, ...(AWS_CA_BUNDLE && { ca: await readFile(AWS_CA_BUNDLE) }) },
    },
  });
}
