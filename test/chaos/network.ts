import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Server, type Socket } from "node:net";

type Rule = (from: string, to: string) => boolean;

interface Connection {
  from: string;
  to: string;
  sockets: Socket[];
  /** What has been sent into a cut, in order. */
  held: (() => void)[];
}

/** Loopback proxies between named processes. A cut is silent, as a real one is: nothing passes, not even a close. */
export class Network {
  readonly #servers: Server[] = [];
  readonly #connections = new Set<Connection>();
  readonly #cuts = new Set<Rule>();

  /** Gives the port by which `from` reaches the `port` of `to`. */
  link(from: string, to: string, port: number): Promise<number> {
    return this.#listen((client) => {
      const connection: Connection = { from, to, sockets: [client], held: [] };
      this.#connections.add(connection);
      client.on("error", () => {}).pause();
      this.#pass(connection, () => {
        if (client.destroyed) return void this.#connections.delete(connection);
        const server = connect({ port, host: "127.0.0.1", noDelay: true }).on("error", () => {});
        connection.sockets.push(server);
        this.#relay(connection, client, server);
        this.#relay(connection, server, client);
      });
    });
  }

  /** A port that never answers. */
  deadEnd(): Promise<number> {
    return this.#listen((socket) => {
      this.#connections.add({ from: "", to: "", sockets: [socket.on("error", () => {}).resume()], held: [] });
    });
  }

  /** Gives what mends it. What was sent meanwhile then arrives late or, with `reset`, is lost with its connection. */
  cut(rule: Rule): (reset: boolean) => void {
    this.#cuts.add(rule);
    return (reset) => {
      const affected = [...this.#connections].filter((connection) => this.#isCut(connection));
      this.#cuts.delete(rule);
      for (const connection of affected.filter((one) => !this.#isCut(one))) {
        if (reset) this.#destroy(connection);
        else for (const step of connection.held.splice(0)) step();
      }
    };
  }

  close(): void {
    for (const server of this.#servers) server.close();
    for (const connection of this.#connections) this.#destroy(connection);
  }

  async #listen(accept: (socket: Socket) => void): Promise<number> {
    const server = createServer({ noDelay: true }, accept);
    this.#servers.push(server);
    await once(server.listen(0, "127.0.0.1"), "listening");
    return (server.address() as AddressInfo).port;
  }

  #relay(connection: Connection, from: Socket, to: Socket): void {
    from.on("data", (data) => this.#pass(connection, () => to.write(data)));
    from.on("close", () => this.#pass(connection, () => (to.destroySoon(), this.#connections.delete(connection))));
    from.resume();
  }

  #pass(connection: Connection, step: () => void): void {
    if (this.#isCut(connection)) connection.held.push(step);
    else step();
  }

  #isCut({ from, to }: Connection): boolean {
    for (const rule of this.#cuts) if (rule(from, to) || rule(to, from)) return true;
    return false;
  }

  #destroy(connection: Connection): void {
    this.#connections.delete(connection);
    for (const socket of connection.sockets) socket.destroy();
  }
}
