import { Option, type Command } from "commander";
import { addCall } from "./call-commands.js";
import type { Call } from "./calls.js";
import { countFlag, secondsFlag, textFlag } from "./flags.js";

const CALLS: Call[] = [
  {
    usage: "create <name>",
    about: "Make a durable consumer of Commits, with read-only NATS credentials that are shown only here.",
    flags: [
      textFlag("--tenant <name>", "read this tenant's").conflicts("allTenants"),
      new Option("--all-tenants", "read every tenant's"),
      new Option("--only-new", "leave out the Commits that are stored already"),
      countFlag("--in-flight <n>", "how many may be unacknowledged; above 1, a redelivery can be out of order", 1),
      secondsFlag("--ack-seconds <n>", "how long until one that is not acknowledged comes again (default: 30)"),
    ],
    run: (client, [name], options) => client.createSubscriber({ ...options, name }),
  },
  {
    usage: "list",
    about: "List subscribers, with their backlogs.",
    flags: [],
    run: (client) => client.listSubscribers(),
  },
  {
    usage: "remove <id>",
    about: "End a subscriber's consumer and credentials.",
    flags: [],
    run: (client, [id]) => client.removeSubscriber(id),
  },
];

export function addSubscriberCommands(program: Command): void {
  const subscribers = program.command("subscribers").description("Give programs of your own the Records to read.");
  for (const call of CALLS) addCall(subscribers, call);

  subscribers
    .command("issuer")
    .description("Make the key pair that signs subscribers' logins, for a NATS of your own.")
    .action(async () => {
      const { Issuer, newIssuerSeed } = await import("../platform/subscribers/issuer.js");
      const seed = newIssuerSeed();
      console.log(`NATS_ISSUER=${new Issuer(seed).publicKey}\nNATS_ISSUER_SEED=${seed}`);
    });
}
