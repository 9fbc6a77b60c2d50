#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command } from "commander";
import { InvalidArgument } from "../core/errors.js";
import { addCallCommands } from "./call-commands.js";
import { addOperatorCommands } from "./operator-commands.js";
import { printError } from "./print.js";
import { addServerCommands } from "./servers.js";
import { addSubscriberCommands } from "./subscribers.js";

const { version } = createRequire(import.meta.url)("runnel-runtime/package.json") as { version: string };

const program = new Command("runnel")
  .description("A durable runtime for AI agents and workflows.")
  .version(version)
  .configureOutput({
    outputError: (text) => printError(new InvalidArgument(text.trim().replace("error: ", "").replaceAll("\n", " "))),
  });
addServerCommands(program);
addOperatorCommands(program);
addCallCommands(program);
addSubscriberCommands(program);

try {
  await program.parseAsync();
} catch (error) {
  printError(error);
  // Users' tools may hold sockets or timers open.
  process.stdout.write("", () => process.exit(1));
}
