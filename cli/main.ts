#!/usr/bin/env node
import { Command } from "commander";
import { RunnelError } from "../core/errors.js";
import { addServerCommands } from "./servers.js";

const program = new Command("runnel").description("A durable runtime for AI agents and workflows.");
addServerCommands(program);

try {
  await program.parseAsync();
} catch (error) {
  console.error(error instanceof RunnelError ? `${error.name}: ${error.message}` : error);
  process.exit(1);
}
