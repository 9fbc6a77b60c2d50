import { generateKeyPairSync, randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { startTethered } from "../../platform/servers/tether.js";
import { shell } from "../cli/shell.js";
import { freePort } from "../harness/program.js";
import { until } from "../harness/waiting.js";
import { pathOf } from "./programs.js";

/** A real kube-apiserver and its etcd, on loopback. With no controller or kubelet, it runs nothing that it accepts. */
export async function startApiServer(folder: string) {
  const [clients, peers, port] = await Promise.all([freePort(), freePort(), freePort()]);
  const [etcdUrl, peerUrl] = [clients, peers].map((port) => `http://127.0.0.1:${port}`);
  const token = randomBytes(16).toString("hex");
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  await writeFile(join(folder, "accounts.key"), privateKey.export({ type: "sec1", format: "pem" }));
  await writeFile(join(folder, "tokens.csv"), `${token},admin,admin,system:masters\n`);
  await writeFile(join(folder, "kubeconfig"), "");

  const start = (program: string, ready: RegExp, flags: object) =>
    startTethered(
      pathOf(program)!,
      Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
      { cwd: folder, orphanSignal: "KILL", isReady: (line) => ready.test(line) },
    );
  const etcd = await start("etcd", /ready to serve client requests/, {
    "data-dir": "etcd",
    "listen-client-urls": etcdUrl,
    "advertise-client-urls": etcdUrl,
    "listen-peer-urls": peerUrl,
    "initial-advertise-peer-urls": peerUrl,
    "initial-cluster": `default=${peerUrl}`,
    "election-timeout": 500,
  });
  const server = await start("kube-apiserver", /Serving securely/, {
    "etcd-servers": etcdUrl,
    "bind-address": "127.0.0.1",
    "advertise-address": "127.0.0.1",
    "endpoint-reconciler-type": "none",
    "secure-port": port,
    "cert-dir": "certs",
    "token-auth-file": "tokens.csv",
    "authorization-mode": "RBAC",
    "service-account-issuer": "runnel-test",
    "service-account-key-file": "accounts.key",
    "service-account-signing-key-file": "accounts.key",
    "service-cluster-ip-range": "10.96.0.0/24",
    // No controller makes the namespace's default account.
    "disable-admission-plugins": "ServiceAccount",
    // So that it is pod security that refuses a privileged container.
    "allow-privileged": true,
  });

  const reach = [
    ...["--kubeconfig", join(folder, "kubeconfig"), "--cache-dir", join(folder, "cache")],
    ...["--server", `https://127.0.0.1:${port}`, "--token", token],
    ...["--certificate-authority", join(folder, "certs/apiserver.crt")],
  ];
  const kubectl = (args: string[], items?: object[]) =>
    shell([pathOf("kubectl")!, ...reach, ...args, ...(items ? ["--filename", "-"] : [])], {
      stdin: items && JSON.stringify({ apiVersion: "v1", kind: "List", items }),
    });
  await until(async () => (await kubectl(["get", "--raw", "/readyz"])).exit === 0);
  async function stop() {
    for (const { pid, stop } of [server, etcd]) {
      // Its own shutdown takes seconds, and saves nothing that is wanted.
      process.kill(pid, "SIGKILL");
      await stop();
    }
  }
  return { kubectl, stop };
}
