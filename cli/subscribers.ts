import type { Command } from "commander";

export function addSubscriberCommands(program: Command): void {
  const subscribers = program.command("subscribers").description("Give programs of your own the Records to read.");

  subscribers
    .command("issuer")
    .description("Make the key pair that signs subscribers' logins, for a NATS of your own.")
    .action(async () => {
      const { Issuer, newIssuerSeed } = await import("../platform/subscribers/issuer.js");
      const seed = newIssuerSeed();
      console.log(`NATS_ISSUER=${new Issuer(seed).publicKey}\nNATS_ISSUER_SEED=${seed}`);
    });
}
