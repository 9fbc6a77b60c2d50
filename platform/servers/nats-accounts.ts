/** The account names the folder that JetStream keeps its data in, so no release may change it. */
export const ACCOUNT = "RUNNEL";
export const SUBSCRIBERS_ACCOUNT = "SUBSCRIBERS";
export const NATS_USER = "runnel";

/** A server with accounts takes no token, so the token is also offered as the password of Runnel's user. */
export const loginWith = (token: string) => ({ token, user: NATS_USER, pass: token });

/** Nothing is stored under it, so a get of it reads nothing, and answers once the stream is on disk. */
export const SYNCED_SUBJECT = "runnel.synced";

/**
 * All that crosses between the accounts. A reply never does, which is the reason for having two: NATS sends one to
 * any subject that a request names, whatever its sender may publish to.
 */
const SHARED = [
  "$JS.API.CONSUMER.MSG.NEXT.*.*",
  "$JS.API.CONSUMER.INFO.*.*",
  "$JS.ACK.>",
  `$JS.API.DIRECT.GET.*.${SYNCED_SUBJECT}`,
  // Without this one, the server itself would answer each of the others with "JetStream not enabled".
  "$JS.API.INFO",
];

/** The part of a NATS config that says who may connect. Both values are in the config's syntax: quoted, or `$NAME`. */
export function accountsConfig(password: string, issuer: string): string {
  const exports = SHARED.map((subject) => {
    const many = subject.includes(".NEXT.") ? ", response_type: stream" : "";
    return `      { service: "${subject}", accounts: [${SUBSCRIBERS_ACCOUNT}]${many} }`;
  });
  const imports = SHARED.map((subject) => `      { service: { account: ${ACCOUNT}, subject: "${subject}" } }`);
  return `accounts {
  ${ACCOUNT} {
    jetstream: enabled
    users: [{ user: ${NATS_USER}, password: ${password} }]
    exports: [
${exports.join("\n")}
    ]
  }
  ${SUBSCRIBERS_ACCOUNT} {
    imports: [
${imports.join("\n")}
    ]
  }
}
authorization {
  auth_callout { issuer: ${issuer}, account: ${ACCOUNT}, auth_users: [${NATS_USER}] }
}
`;
}
