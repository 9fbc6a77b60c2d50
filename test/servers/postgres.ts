import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { chown, writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { startTethered } from "../../platform/servers/tether.js";
import { freePort } from "../harness/program.js";
import { dockerRuns } from "./docker.js";
import { scratchFolder } from "./scratch-folder.js";
import { ServerProcess } from "./server-process.js";

const NOBODY = { uid: 65534, gid: 65534 };
const DEBIAN_VERSIONS = "/usr/lib/postgresql";
const READY = "database system is ready to accept connections";
const SETTINGS = ["-c", "max_connections=300"];

export interface TestPostgres {
  url: string;
  stop: () => Promise<void>;
}

export class NoPostgres extends Error {}

/** A fresh PostgreSQL with its default durability. Throws `NoPostgres` if there is neither Docker nor its programs. */
export async function startPostgres(): Promise<TestPostgres> {
  return (await dockerRuns()) ? inContainer() : startLocalPostgres();
}

const newPassword = () => randomBytes(16).toString("hex");
const urlOf = (password: string, address: string) => `postgres://postgres:${password}@${address}/postgres`;

async function inContainer() {
  const password = newPassword();
  const { GenericContainer, Wait } = await import("testcontainers");
  const container = await new GenericContainer("postgres:17-alpine")
    .withEnvironment({ POSTGRES_PASSWORD: password })
    .withCommand(["postgres", ...SETTINGS])
    .withExposedPorts(5432)
    // The image starts the server twice, the first time only to set it up.
    .withWaitStrategy(Wait.forAll([Wait.forLogMessage(READY, 2), Wait.forListeningPorts()]))
    .start();
  return {
    url: urlOf(password, `${container.getHost()}:${container.getMappedPort(5432)}`),
    stop: async () => void (await container.stop()),
  };
}

/** From its own programs, so that its `process` can be killed and frozen. */
export async function startLocalPostgres() {
  const password = newPassword();
  const programs = programsFolder();
  // PostgreSQL refuses to run as root.
  const user = process.getuid?.() === 0 ? NOBODY : undefined;
  const { path: cwd, remove } = await scratchFolder();
  await writeFile(join(cwd, "password"), password);
  if (user) for (const path of [cwd, join(cwd, "password")]) await chown(path, user.uid, user.gid);

  const login = ["--username=postgres", "--pwfile=password", "--auth=scram-sha-256"];
  const initArgs = ["-D", "data", ...login, "--encoding=UTF8", "--no-locale", "--no-sync"];
  await promisify(execFile)(join(programs, "initdb"), initArgs, { cwd, ...user });

  const port = await freePort();
  const args = ["-D", "data", "-h", "127.0.0.1", "-p", String(port), "-c", "unix_socket_directories=", ...SETTINGS];
  const server = new ServerProcess(() =>
    startTethered(join(programs, "postgres"), args, {
      cwd,
      user,
      // Unlike KILL, this lets it end its children and free its shared memory.
      orphanSignal: "QUIT",
      isReady: (line) => line.includes(READY),
    }),
  );
  await server.start();
  return {
    url: urlOf(password, `127.0.0.1:${port}`),
    port,
    process: server,
    stop: () => server.kill("SIGINT").then(remove),
  };
}

export function programsFolder(): string {
  const versions = existsSync(DEBIAN_VERSIONS) ? readdirSync(DEBIAN_VERSIONS) : [];
  const debian = versions.sort((a, b) => Number(b) - Number(a)).map((name) => join(DEBIAN_VERSIONS, name, "bin"));
  const folder = [...(process.env.PATH ?? "").split(delimiter), ...debian].find((folder) =>
    ["initdb", "postgres"].every((program) => existsSync(join(folder, program))),
  );
  if (!folder) throw new NoPostgres("Docker is not running, and PostgreSQL's initdb and postgres are not installed.");
  return folder;
}
