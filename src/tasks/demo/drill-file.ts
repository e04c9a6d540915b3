import { cp, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parseDocument, type YAMLMap, type YAMLSeq } from "yaml";
import { packageFile } from "../../core/package.ts";
import { sandboxOfEnvironment } from "../../sandbox/open.ts";

/** Puts the drill file and the club's programs in the folder. They are left out where this machine's programs cannot serve. */
export async function writeDemoDrill(folder: string): Promise<string> {
  const file = join(folder, "drill.yaml");
  const text = await readFile(packageFile("drills/demo.yaml"), "utf8");
  const canServe = process.platform === "linux" && sandboxOfEnvironment() !== "landlock";
  if (canServe) await cp(packageFile("drills/demo"), folder, { recursive: true });
  await writeFile(file, canServe ? text : withoutApplication(text));
  return file;
}

function withoutApplication(text: string): string {
  const document = parseDocument(text);
  const checks = document.get("checks") as YAMLSeq<YAMLMap>;
  checks.items = checks.items.filter((check) => check.get("type") !== "http");
  document.delete("services");
  return document.toString({ lineWidth: 0 });
}
