import { once } from "node:events";
import { Duplex, PassThrough } from "node:stream";
import { expect, onTestFinished, vi } from "vitest";
import { withScope } from "../../src/core/scope.ts";
import { makeCertificate } from "../../src/services/sinks/certificate.ts";
import { MailSink } from "../../src/services/sinks/mail.ts";
import { test } from "../support/lab.ts";

test("the mail sink greets without waiting for a timer, and only once", ({ lab }) =>
  withScope(async (scope) => {
    const sink = await MailSink.open(scope, lab.root, await makeCertificate([]));
    vi.useFakeTimers({ toFake: ["setTimeout"] });
    onTestFinished(() => vi.useRealTimers());
    const [said, heard] = [new PassThrough(), new PassThrough({ encoding: "utf8" })];
    sink.take(Duplex.from({ readable: said, writable: heard }));
    expect(await once(heard, "data")).toEqual([expect.stringMatching(/^220 /)]);
    vi.advanceTimersByTime(1000);
    said.write("NOOP\r\n");
    expect(await once(heard, "data")).toEqual([expect.stringMatching(/^250 /)]);
  }));
