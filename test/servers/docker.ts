import { runProgram } from "../../platform/servers/run-program.js";

let answer: Promise<boolean> | undefined;

/** Asks Docker's own client, which answers far sooner than Testcontainers loads. */
export function dockerRuns(): Promise<boolean> {
  return (answer ??= runProgram("docker", ["version", "--format", "{{.Server.Version}}"]).then(
    () => true,
    () => false,
  ));
}
