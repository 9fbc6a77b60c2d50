import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { connect, isIP, type Socket } from "node:net";
import { createSecureContext, rootCertificates } from "node:tls";
import { Agent, buildConnector, errors, type Dispatcher } from "undici";
import { AccessDenied } from "../../core/errors.js";
import { mayDial } from "./addresses.js";
import { bareHost, portOf } from "./hosts.js";
import type { HttpOptions } from "./options.js";

/** For the look-up and the TCP connection together. TLS has as long again. */
const CONNECT_MS = 10_000;

const systemResolve = async (hostname: string): Promise<string[]> =>
  (await lookup(hostname, { all: true })).map(({ address }) => address);

/** The name is never looked up. It only has Node try the addresses in turn, as it does for a name. */
const systemDial: NonNullable<HttpOptions["dial"]> = ({ addresses, port }) =>
  connect({
    host: "checked.invalid",
    port,
    autoSelectFamily: true,
    lookup: (_, __, found) =>
      process.nextTick(() =>
        found(
          null,
          addresses.map((address) => ({ address, family: isIP(address) })),
        ),
      ),
  });

/** Resolves once and dials only what it has checked, so a name that changes its answer gains nothing. */
async function open(url: URL, guarded: boolean, options: HttpOptions, signal: AbortSignal): Promise<Socket> {
  const { allow = [], resolve = systemResolve, dial = systemDial } = options;
  const host = bareHost(url.hostname);
  const found = isIP(host) ? [host] : await resolve(host);
  if (found.length === 0) throw new Error(`${host} has no address.`);
  const addresses = guarded ? found.filter((address) => mayDial(url, address, allow)) : found;
  // The address is left out, as it would map the operator's network for a tenant.
  if (addresses.length === 0)
    throw new AccessDenied(`${url.host} is not a public address, and the operator's \`http.allow\` does not list it.`);
  signal.throwIfAborted();
  const socket = await dial({ addresses, port: portOf(url) });
  try {
    signal.throwIfAborted();
    if (socket.connecting) await once(socket, "connect", { signal });
  } catch (error) {
    socket.destroy();
    // When every address fails, Node's own error has no message.
    throw error instanceof AggregateError ? error.errors[0] : error;
  }
  return socket.setNoDelay(true).setKeepAlive(true, 60_000);
}

export function createDispatcher(guarded: boolean, options: HttpOptions): Dispatcher {
  const secure = buildConnector({
    timeout: CONNECT_MS,
    ...(options.ca && { secureContext: createSecureContext({ ca: [...rootCertificates, options.ca] }) }),
  });
  return new Agent({
    connect(target, callback) {
      const { protocol, hostname, port } = target;
      const url = new URL(`${protocol}//${isIP(hostname) === 6 ? `[${hostname}]` : hostname}:${port}`);
      const late = new AbortController();
      const timer = setTimeout(() => {
        late.abort();
        callback(new errors.ConnectTimeoutError(`No connection to ${url.host} in ${CONNECT_MS / 1000} s.`), null);
      }, CONNECT_MS);
      open(url, guarded, options, late.signal)
        .finally(() => clearTimeout(timer))
        .then((socket) =>
          protocol === "https:" ? secure({ ...target, httpSocket: socket }, callback) : callback(null, socket),
        )
        .catch((error: Error) => late.signal.aborted || callback(error, null));
    },
  });
}

/** In place of undici's five minutes, for the wait for headers and between chunks. */
export function waitingFor(dispatcher: Dispatcher, idleSeconds: number): Dispatcher {
  const ms = Math.ceil(idleSeconds * 1000);
  return dispatcher.compose(
    (dispatch) => (request, handler) => dispatch({ ...request, headersTimeout: ms, bodyTimeout: ms }, handler),
  );
}

/** Tells when a request has a connection and is about to be written. Until then it cannot have had an effect. */
export function noticingSends(dispatcher: Dispatcher, onSend: () => void): Dispatcher {
  return dispatcher.compose((dispatch) => (request, handler) => {
    const start = handler.onRequestStart?.bind(handler);
    handler.onRequestStart = (controller, context) => {
      start?.(controller, context);
      if (!controller.aborted) onSend();
    };
    return dispatch(request, handler);
  });
}
