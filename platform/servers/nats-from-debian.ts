import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { runProgram } from "./run-program.js";

const SUITE = "forky";
const KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg";

// The machine's proxy and login settings still apply. Its hooks and pins are about its own package lists.
const PRIVATE_SETTINGS = `
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Default-Release;
`;

/** The suite's package needs the C library of Debian 12 or later. Testing and unstable state no version. */
export async function isRecentDebian(): Promise<boolean> {
  const release = await readFile("/etc/os-release", "utf8").catch(() => "");
  return /^ID=debian$/m.test(release) && Number(/^VERSION_ID="?(\d+)/m.exec(release)?.[1] ?? Infinity) >= 12;
}

/** Unpacks Debian's package, which apt checks against the archive's keys. Needs no root and installs nothing. */
export async function downloadFromDebian(workDir: string): Promise<string> {
  await mkdir(join(workDir, "lists", "partial"), { recursive: true });
  await mkdir(join(workDir, "empty"));
  await writeFile(join(workDir, "apt.conf"), PRIVATE_SETTINGS);
  const places = {
    "Dir::Etc::SourceList": "sources.list",
    "Dir::Etc::SourceParts": "empty",
    "Dir::Etc::Preferences": "none",
    "Dir::Etc::PreferencesParts": "empty",
    "Dir::State::Lists": "lists",
    "Dir::State::status": "none",
    "Dir::Cache": ".",
  };
  const settings = Object.entries(places).flatMap(([name, place]) => ["-o", `${name}=${join(workDir, place)}`]);
  const apt = (...args: string[]) => runProgram("apt-get", ["-c", "apt.conf", ...settings, ...args], workDir);

  const failures: string[] = [];
  for (const mirror of await mirrors()) {
    const source = `deb [signed-by=${KEYRING} target=Packages] ${mirror} ${SUITE} main\n`;
    await writeFile(join(workDir, "sources.list"), source);
    try {
      await apt("update", "--error-on=any");
      await apt("download", "nats-server");
    } catch (error) {
      failures.push((error as { stderr?: string }).stderr || (error as Error).message);
      continue;
    }
    const packages = (await readdir(workDir)).filter((name) => name.endsWith(".deb"));
    await runProgram("dpkg-deb", ["--extract", ...packages, "unpacked"], workDir);
    return join(workDir, "unpacked", "usr", "sbin", "nats-server");
  }
  throw new Error(`no Debian mirror in apt's sources gave the package from ${SUITE}.\n${failures.join("")}`);
}

/** The sources that may be Debian's archive. Another vendor's has no such suite, or fails the signature check. */
async function mirrors(): Promise<string[]> {
  // Without release information this also works where `apt-get update` has never run.
  const format = "$(REPO_URI) $(RELEASE) $(COMPONENT)";
  const targets = await runProgram("apt-get", ["indextargets", "--no-release-info", "--format", format]);
  const found = [...targets.matchAll(/^(\S+) [a-z]+ main$/gm)].flatMap(([, uri]) => uri ?? []);
  const looksLikeDebian = (uri: string) => Number(uri.endsWith("/debian/"));
  return [...new Set(found)].sort((a, b) => looksLikeDebian(b) - looksLikeDebian(a));
}
