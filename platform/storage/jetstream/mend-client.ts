// Two repairs to `nats` 2.29, which gets no more releases. Whoever connects with it imports this first.
import { NodeTransport } from "nats/lib/src/node_transport.js";

const { prototype } = NodeTransport;
// eslint-disable-next-line @typescript-eslint/unbound-method
const { close } = prototype;

/**
 * A try that timed out, as on a frozen server, kept its socket. When that closed at last, the client took its good
 * connection for lost and opened a second. Both then fed one parser, which handed out spliced messages.
 */
prototype.close = function (this: NodeTransport, error) {
  if (!this.connected) {
    this.done = true;
    (this.socket as NodeTransport["socket"] | undefined)?.destroy();
  }
  return close.call(this, error);
};

/** It first waited for its buffer to drain, which a silent server never lets it. */
prototype.disconnect = function (this: NodeTransport) {
  void this.close();
};
