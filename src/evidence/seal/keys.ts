import { createHash, createPrivateKey, createPublicKey, type KeyObject } from "node:crypto";
import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { messageOf, UsageError } from "../../core/errors.ts";

const MAX_BYTES = 16 * 1024;

export function readSigningKey(path: string): Promise<KeyObject> {
  return readKey(path, createPrivateKey, "private key; make one with: openssl genpkey -algorithm ed25519 -out key.pem");
}

export function readPublicKey(path: string): Promise<KeyObject> {
  return readKey(path, createPublicKey, "public key; export one with: openssl pkey -in key.pem -pubout");
}

/** The SHA-256 of the public key in DER, which is also what OpenSSL yields. */
export function fingerprint(publicKey: KeyObject): string {
  return createHash("sha256")
    .update(publicKey.export({ type: "spki", format: "der" }))
    .digest("hex");
}

async function readKey(path: string, parse: (pem: Buffer) => KeyObject, wanted: string): Promise<KeyObject> {
  const pem = await buffer(createReadStream(path, { end: MAX_BYTES })).catch((error) => {
    throw new UsageError(`${path}: the key cannot be read: ${messageOf(error)}`);
  });
  try {
    const key = parse(pem);
    if (key.asymmetricKeyType === "ed25519") return key;
  } catch {
    // OpenSSL's reason ("DECODER routines::unsupported") would help nobody.
  }
  throw new UsageError(`${path}: is not an unencrypted Ed25519 ${wanted}`);
}
