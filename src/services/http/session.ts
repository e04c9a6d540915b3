import { once } from "node:events";
import { request as httpRequest, type IncomingMessage } from "node:http";
import { isIP, type Socket } from "node:net";
import { addAbortSignal, type Duplex, pipeline, type Readable } from "node:stream";
import { connect as connectTls } from "node:tls";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import { CookieJar } from "tough-cookie";
import { portOf } from "../../spec/http-check.ts";
import type { Gateway } from "../network/gateway.ts";

export interface HttpRequest {
  url: URL;
  method: string;
  /** With names in lower case. */
  headers: Record<string, string>;
  body?: string;
}

export interface HttpAnswer extends Pick<IncomingMessage, "headers"> {
  status: number;
  /** Decompressed. It fails if the answer is cut short. */
  body: Readable;
}

/** One visitor's requests and cookies. Every connection goes through the gateway, so no URL can lead anywhere else. */
export class HttpSession {
  private readonly jar = new CookieJar(undefined, { rejectPublicSuffixes: false, looseMode: true });

  constructor(private readonly gateway: Gateway) {}

  async send({ url, method, headers, body }: HttpRequest, signal: AbortSignal): Promise<HttpAnswer> {
    // Production's proxy ends TLS in front of the application, so cookies that are marked Secure must come back.
    const site = `https://${URL.parse(`https://${headers.host ?? ""}`)?.host ?? url.host}${url.pathname}`;
    const cookie = [await this.jar.getCookieString(site), headers.cookie].filter(Boolean).join("; ");
    const connection = addAbortSignal(signal, await this.connect(url));
    const request = httpRequest({
      method,
      path: url.pathname + url.search,
      auth: url.username ? decodeURIComponent(`${url.username}:${url.password}`) : undefined,
      headers: {
        host: url.host,
        "user-agent": "pgrehearse",
        accept: "*/*",
        ...(body !== undefined && { "content-length": Buffer.byteLength(body) }),
        ...headers,
        ...(cookie && { cookie }),
      },
      maxHeaderSize: 2 ** 20,
      createConnection: () => connection as Socket,
    });
    // Once there is an answer, whatever breaks the connection also fails its body.
    request.on("error", () => {});
    const [response] = (await once(request.end(body), "response", { signal })) as [IncomingMessage];
    response.on("close", () => connection.destroy());
    for (const each of response.headers["set-cookie"] ?? [])
      await this.jar.setCookie(each, site, { ignoreError: true });
    return { status: response.statusCode ?? 0, headers: response.headers, body: decoded(response, method) };
  }

  /** A certificate for production's name would not match, and nobody else is on this network. */
  private async connect(url: URL): Promise<Duplex> {
    const socket = await this.gateway.connect(url.hostname, portOf(url));
    if (url.protocol === "http:") return socket;
    const servername = isIP(url.hostname.replace(/[[\]]/g, "")) ? undefined : url.hostname;
    return connectTls({ socket, servername, rejectUnauthorized: false });
  }
}

function decoded(response: IncomingMessage, method: string): Readable {
  const encoding = response.headers["content-encoding"]?.toLowerCase() ?? "";
  if (method === "HEAD" || !["gzip", "deflate", "br"].includes(encoding)) return response;
  // Its reader gets the error.
  return pipeline(response, encoding === "br" ? createBrotliDecompress() : createUnzip(), () => {});
}
