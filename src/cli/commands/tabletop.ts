import type { Command } from "commander";

export function defineTabletop(_program: Command): void {}
