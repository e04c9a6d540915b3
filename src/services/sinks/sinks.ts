import type { Duplex } from "node:stream";
import { TLSSocket } from "node:tls";
import type { Scope } from "../../core/scope.ts";
import type { Outbound } from "../../result/report.ts";
import type { Workspace } from "../../sandbox/workspace.ts";
import type { Certificate } from "./certificate.ts";
import { MailSink } from "./mail.ts";
import { ProxySink } from "./proxy.ts";

/** Mail from a command check, or from a process that had ended before it could be traced. */
const UNTRACED = "(not traced to a service)";

/** Where the services' mail and outgoing requests end. */
export class Sinks {
  private constructor(
    private readonly mail: ReadonlyMap<string, MailSink>,
    private readonly proxies: ReadonlyMap<string, ProxySink>,
    private readonly certificate: Certificate,
  ) {}

  static async open(scope: Scope, workspace: Workspace, names: string[], certificate: Certificate): Promise<Sinks> {
    const mail = new Map<string, MailSink>();
    for (const name of [...names, UNTRACED])
      mail.set(name, await MailSink.open(scope, workspace.folder("mail"), certificate));
    return new Sinks(mail, new Map(names.map((name) => [name, new ProxySink()])), certificate);
  }

  /** How many messages and requests they have taken so far. */
  get taken(): number {
    return this.describe().reduce((sum, { caught = 0, refused = 0 }) => sum + caught + refused, 0);
  }

  takeMail(client: Duplex, sender: string = UNTRACED, { beginsWithTls = false } = {}): void {
    const plain = beginsWithTls ? new TLSSocket(client, { isServer: true, ...this.certificate }) : client;
    this.mail.get(sender)?.take(plain);
  }

  takeRequest(client: Duplex, sender: string): void {
    this.proxies.get(sender)?.take(client);
  }

  describe(): Outbound[] {
    const mail = [...this.mail].flatMap(([name, { caught }]): Outbound[] =>
      caught > 0 ? [{ kind: "mail", name, stopped: "The mail sink took it, and kept nothing", caught }] : [],
    );
    const requests = [...this.proxies].flatMap(([name, { refused, hosts }]): Outbound[] =>
      refused > 0 ? [{ kind: "requests", name, stopped: "The proxy refused them", refused, hosts: [...hosts] }] : [],
    );
    return [...mail, ...requests];
  }
}
