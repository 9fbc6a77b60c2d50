// The least that can stand between a provider and a viewer: it pipes the provider's events on, unread.
import { createServer, request } from "node:http";

const server = createServer((asked, response) => {
  const upstream = request(process.argv[2], { method: "POST" }, (events) => {
    events.pipe(response.writeHead(200, { "content-type": "text/event-stream" }));
  });
  asked.pipe(upstream);
});
server.listen(0, "127.0.0.1", () => console.log(`The relay is serving on 127.0.0.1:${server.address().port}`));
