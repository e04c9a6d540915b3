import { X509Certificate } from "node:crypto";
import { readFile, stat } from "node:fs/promises";
import { isIP } from "node:net";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { ConnectionOptions, PeerCertificate, SecureVersion } from "node:tls";
import { ifAbsent } from "../../core/errors.ts";
import type { ProductionUrl } from "../../spec/production-url.ts";

/**
 * libpq's rules. The server's chain is verified whenever a root certificate is there, whatever the mode, and its name
 * only under verify-full. Relative paths start at `folder`.
 */
export async function tlsOptions(
  { sslMode, parameters }: ProductionUrl,
  host: string,
  folder: string,
): Promise<ConnectionOptions> {
  const pathOf = (given: string | undefined, usual: string): string =>
    given ? resolve(folder, given) : join(homedir(), ".postgresql", usual);
  const ifThere = (path: string): Promise<Buffer | undefined> => readFile(path).catch(ifAbsent(undefined));
  const trustsSystem = parameters.sslrootcert === "system";
  const rootPath = pathOf(parameters.sslrootcert, "root.crt");
  const ca = trustsSystem ? undefined : await ifThere(rootPath);
  if (!ca && !trustsSystem && sslMode.startsWith("verify"))
    throw new Error(`sslmode=${sslMode} needs a root certificate, and there is no ${rootPath}`);
  const cert = await ifThere(pathOf(parameters.sslcert, "postgresql.crt"));
  return {
    ca,
    crl: ca && (await ifThere(pathOf(parameters.sslcrl, "root.crl"))),
    cert,
    key: cert && (await readPrivateKey(pathOf(parameters.sslkey, "postgresql.key"))),
    passphrase: parameters.sslpassword,
    rejectUnauthorized: trustsSystem || ca !== undefined,
    checkServerIdentity: (_, presented) => (sslMode === "verify-full" ? nameMismatch(presented, host) : undefined),
    servername: isIP(host) || parameters.sslsni === "0" ? undefined : host,
    minVersion: parameters.ssl_min_protocol_version as SecureVersion | undefined,
    maxVersion: parameters.ssl_max_protocol_version as SecureVersion | undefined,
    ALPNProtocols: ["postgresql"],
  };
}

async function readPrivateKey(path: string): Promise<Buffer> {
  const { mode, uid } = await stat(path);
  if (mode & (uid === 0 ? 0o037 : 0o077))
    throw new Error(`the private key ${path} must have mode 0600, or 0640 if root owns it`);
  return readFile(path);
}

/** Unlike Node, libpq also finds an address among the DNS names, and in the common name if no address is listed. */
function nameMismatch({ raw }: PeerCertificate, host: string): Error | undefined {
  const certificate = new X509Certificate(raw);
  const listsAddress = certificate.subjectAltName?.includes("IP Address:");
  const matched = isIP(host)
    ? (certificate.checkIP(host) ?? certificate.checkHost(host, { subject: listsAddress ? "never" : "always" }))
    : certificate.checkHost(host, { subject: "default", partialWildcards: false });
  return matched ? undefined : new Error(`the server's certificate does not match the host name "${host}"`);
}
