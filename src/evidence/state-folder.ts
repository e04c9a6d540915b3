import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";

export function stateDir(): string {
  const home = process.env.XDG_STATE_HOME ?? "";
  return join(isAbsolute(home) ? home : join(homedir(), ".local/state"), "pgrehearse");
}

export function defaultHistoryDir(): string {
  return join(stateDir(), "history");
}
