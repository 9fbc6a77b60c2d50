import { execFileSync, spawnSync } from "node:child_process";
import { closeSync, openSync, readFileSync, realpathSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { MIB } from "../../../core/limits.js";
import { DESCRIPTORS_MAX, FILES_MAX, THREADS_MAX, type Caps } from "./options.js";
import { seccompFilter } from "./seccomp.js";

/** The kernel does not count root's threads, so root's programs run as this user. */
const NOBODY = 65534;
const CAP_KILL = 1n << 5n;

/** Each further thread, and each of malloc's arenas, would set address space aside. */
const NODE_ENV = { MALLOC_ARENA_MAX: "1", UV_THREADPOOL_SIZE: "1" };
/** The compilers set aside hundreds of megabytes, which the cap on address space would then have to allow. */
const NODE_FLAGS = ["--jitless", "--v8-pool-size=1", "--no-warnings"];

const LIBRARIES = "/libraries";

/** bubblewrap cannot cap the number of files in a tmpfs, so it is given one that is mounted just for it. */
const STAGE = "/dev/shm";
const MOUNT_THEN_RUN = `mount -n -t tmpfs -o "$0" tmp ${STAGE} && exec "$@"`;

export interface Launch {
  env: NodeJS.ProcessEnv;
  cwd: string;
  uid?: number;
  gid?: number;
  /** The filter goes to 0. The script has 1, 2 and 3. */
  stdio: ("pipe" | number)[];
}

const isPublic = (path: string): boolean =>
  path === "/" || ((statSync(path).mode & 0o005) !== 0 && isPublic(dirname(path)));

const outputOf = (file: string, args: string[], env: NodeJS.ProcessEnv): string =>
  execFileSync(file, args, { env, encoding: "utf8", stdio: "pipe", timeout: 60_000 });

const statusField = (status: string, name: string): string =>
  new RegExp(`^${name}:\\s*(\\w+)`, "m").exec(status)?.[1] ?? "";

/** The command line that confines a Node script. The kernel keeps every cap that is set here. */
export class Jail {
  readonly filter = seccompFilter(process.arch);
  readonly #env = { PATH: process.env.PATH };
  readonly #isRoot = process.getuid?.() === 0 || process.geteuid?.() === 0;
  readonly #user = this.#isRoot ? { uid: NOBODY, gid: NOBODY } : {};
  /** Files that `NOBODY` could not reach, such as a Node in root's home, are copied in from open descriptors. */
  readonly #copied: string[] = [];
  readonly #args: string[];

  constructor({ memoryMib, tmpMib, timeoutSeconds }: Caps) {
    if (this.#isRoot && !(BigInt(`0x${statusField(readFileSync("/proc/self/status", "utf8"), "CapEff")}`) & CAP_KILL))
      throw new Error("this process is root without CAP_KILL, so it could not stop a program");
    // The heap's own limit only makes V8 collect garbage before the real cap is reached.
    const flags = [...NODE_FLAGS, `--max-old-space-size=${Math.floor(memoryMib * 0.8)}`];
    const status = outputOf(
      process.execPath,
      [...flags, "-p", 'fs.readFileSync("/proc/self/status", "utf8")'],
      NODE_ENV,
    );
    const addressSpace = 1024 * Number(statusField(status, "VmSize")) + memoryMib * MIB;
    // A backstop for the executor's own timer, should the executor freeze or the program claim to be waiting.
    const cpuSeconds = Math.ceil(timeoutSeconds) + 1;
    this.#args = [
      ...["--user", "--map-root-user", "--mount", "sh", "-c", MOUNT_THEN_RUN],
      `size=${tmpMib}m,nr_inodes=${FILES_MAX},noexec`,
      ...["prlimit", `--as=${addressSpace}`, `--cpu=${cpuSeconds}:${cpuSeconds + 1}`, "--core=0"],
      ...[`--nproc=${THREADS_MAX}`, `--nofile=${DESCRIPTORS_MAX}`],
      ...["bwrap", "--unshare-all", "--unshare-user", "--uid", `${NOBODY}`, "--gid", `${NOBODY}`, "--cap-drop", "ALL"],
      ...["--hostname", "sandbox", "--die-with-parent", "--new-session", "--seccomp", "0", "--clearenv"],
      ...Object.entries(NODE_ENV).flatMap((entry) => ["--setenv", ...entry]),
      ...this.#node(),
      ...["--dev-bind", "/dev/null", "/dev/null", "--bind", STAGE, "/tmp", "--remount-ro", "/", "--chdir", "/tmp"],
      ...["/node", ...flags, "-e"],
    ];
  }

  /** `start` is `spawn` or `spawnSync`. */
  launch<Started>(script: string, start: (file: string, args: string[], options: Launch) => Started): Started {
    const copies: number[] = [];
    try {
      for (const path of this.#copied) copies.push(openSync(path, "r"));
      return start("unshare", [...this.#args, script], {
        env: this.#env,
        cwd: "/",
        stdio: ["pipe", "pipe", "pipe", "pipe", ...copies],
        ...this.#user,
      });
    } finally {
      copies.forEach((descriptor) => closeSync(descriptor));
    }
  }

  /** It does not for a user who is root under another number, and not every kernel does. */
  kernelCapsThreads(): boolean {
    const args = ["--user", "prlimit", "--nproc=1", "sh", "-c", "echo before; (:) && echo after"];
    return spawnSync("unshare", args, { env: this.#env, cwd: "/", ...this.#user }).stdout?.toString() === "before\n";
  }

  /** Node and the libraries that it is linked with, one file at a time, are all that a program sees of the host. */
  #node(): string[] {
    const linked = outputOf("ldd", [process.execPath], this.#env).matchAll(/^\s*(?:(\S+) => )?(\/.+) \(0x/gm);
    const show = (path: string, as: string): string[] => {
      const real = realpathSync(path);
      if (!this.#isRoot || isPublic(real)) return ["--ro-bind", real, as];
      return ["--perms", "0555", "--ro-bind-data", `${3 + this.#copied.push(real)}`, as];
    };
    // A distribution's Node loads some of its own modules from there.
    const isShared = (process.config.variables as { node_shared?: boolean }).node_shared;
    return [
      ...show(process.execPath, "/node"),
      // Only the loader is named by its whole path, and must be there.
      ...[...linked].flatMap(([, name, path = ""]) => show(path, resolve(LIBRARIES, name ?? path))),
      ...(isShared ? ["--ro-bind-try", "/usr/share/nodejs", "/usr/share/nodejs"] : []),
      ...["--setenv", "LD_LIBRARY_PATH", LIBRARIES],
    ];
  }
}
