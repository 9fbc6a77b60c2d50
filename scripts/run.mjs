// Behind `npm start`, `npm test` and the like: installs and builds what is missing, then runs Node with the given
// arguments. It must work with nothing installed.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { BUILD_STAMP, buildInputs, isCurrent, isInstalled, NPM_CI } from "./freshness.mjs";
import { NODE_FLAGS } from "./node-flags.mjs";

// Each step gets a process group of its own, with a watcher that ends the group once our end of its pipe closes,
// however we die. The step has 30 s to shut down.
const WATCH_THEN_EXEC = `
(
  trap '' INT TERM
  read -r _ <&3
  kill -s TERM 0
  tenths=0
  while kill -0 $$ && [ $((tenths += 1)) -le 300 ]; do sleep 0.1; done
  kill -s KILL 0
) >/dev/null 2>&1 &
exec "$@" 3<&-`;

// One Ctrl-C arrives twice, from the terminal and from npm, and a program may take a second one as "stop now".
const ECHO_MS = 1000;
const PARENT_CHECK_MS = 100;

let step;
let stopped;

function stop(signal) {
  if (stopped && performance.now() - stopped.at < ECHO_MS) return;
  stopped = { signal, at: performance.now() };
  process.kill(-step.pid, signal);
}

async function run(command, stdout) {
  if (stopped) process.exit(128 + constants.signals[stopped.signal]);
  step = spawn("/bin/sh", ["-c", WATCH_THEN_EXEC, "sh", ...command], { detached: true, stdio: [0, stdout, 2, "pipe"] });
  const [code, signal] = await once(step, "exit");
  if (code !== 0) process.exit(code ?? 128 + constants.signals[signal]);
  step.stdio[3].destroy();
}

process.on("SIGINT", stop).on("SIGTERM", stop);
// npm cannot pass on a SIGKILL, but we then get a new parent.
const npm = process.ppid;
setInterval(() => process.ppid !== npm && process.exit(1), PARENT_CHECK_MS).unref();

if (!isInstalled()) await run(["npm", ...NPM_CI], 2);
if (!isCurrent(BUILD_STAMP, buildInputs())) await run([process.execPath, "scripts/build.mjs", "--no-check"], 2);
await run([process.execPath, ...NODE_FLAGS, ...process.argv.slice(2)], 1);
