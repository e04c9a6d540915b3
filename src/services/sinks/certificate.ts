import { generate } from "selfsigned";

export interface Certificate {
  key: string;
  cert: string;
}

/** For the mail sink and the copy, whose clients may insist on TLS. Only this run's services are told to trust it. */
export async function makeCertificate(hostnames: readonly string[]): Promise<Certificate> {
  const names = ["localhost", ...hostnames].map((value) => ({ type: 2 as const, value }));
  const addresses = ["127.0.0.1", "::1"].map((ip) => ({ type: 7 as const, ip }));
  const { private: key, cert } = await generate([{ name: "commonName", value: "localhost" }], {
    keyType: "ec",
    algorithm: "sha256",
    extensions: [{ name: "subjectAltName", altNames: [...names, ...addresses] }],
  });
  return { key, cert };
}
