import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { ToolRunner } from "../backup/base-writer.ts";
import type { Scope } from "../core/scope.ts";
import type { SandboxFacts } from "../result/report.ts";
import type { Run } from "../result/run.ts";
import { capture } from "../sandbox/capture.ts";
import { proveIsolation } from "../sandbox/isolation.ts";
import { openSandbox } from "../sandbox/open.ts";
import type { Sandbox, SandboxRequest } from "../sandbox/sandbox.ts";
import { readMajor } from "./physical/server/data-directory.ts";

/** Opens a restore's sandbox as soon as anything tells which version it needs, and hands it out only once proven isolated. */
export class Provision {
  facts: SandboxFacts | null = null;
  private opening: Promise<Sandbox> | undefined;

  constructor(
    private readonly run: Run,
    private readonly request: Omit<SandboxRequest, "major">,
    scope: Scope,
  ) {
    scope.defer(() =>
      this.opening?.then(
        (sandbox) => sandbox.close(),
        () => {},
      ),
    );
  }

  sandbox(major: number): Promise<Sandbox> {
    this.opening ??= this.open(major);
    return this.opening;
  }

  readonly runTool: ToolRunner = async (folder, argv) => {
    const part = readdirSync(folder).find((name) => existsSync(join(folder, name, "PG_VERSION"))) ?? ".";
    const sandbox = await this.sandbox(await readMajor(join(folder, part)));
    await sandbox.put(folder, "tool");
    const { exitCode, stdout, stderr } = await capture(sandbox, argv, { cwd: `${sandbox.paths.work}/tool` });
    await sandbox.take("tool", folder);
    return { exitCode, output: `${stdout}${stderr}` };
  };

  private async open(major: number): Promise<Sandbox> {
    this.run.emit({ type: "phase-started", phase: "provision" });
    const sandbox = await openSandbox({ ...this.request, major });
    this.facts = { ...sandbox.description, isolation: null };
    try {
      this.facts.isolation = await proveIsolation(sandbox);
    } catch (error) {
      await sandbox.close();
      throw error;
    }
    this.run.emit({ type: "phase-ended", phase: "provision" });
    return sandbox;
  }
}
