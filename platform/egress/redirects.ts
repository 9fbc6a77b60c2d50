import { AccessDenied } from "../../core/errors.js";
import { FORWARDED_HEADERS } from "../../core/spec/headers.js";

const REDIRECTS_MAX = 5;
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];

export interface Hop {
  url: URL;
  method: string;
  headers: Headers;
  body: ArrayBuffer | undefined;
}

function nextHop({ url: from, method, headers, body }: Hop, status: number, url: URL): Hop {
  const reads = method === "GET" || method === "HEAD";
  if (url.protocol !== "https:" && url.protocol !== from.protocol)
    throw new AccessDenied(`${from.host} redirected from ${from.protocol} to ${url.protocol}, which is not followed.`);
  if (url.username || url.password) throw new AccessDenied(`${from.host} redirected to a URL with a login in it.`);
  const becomesGet = !reads && (status === 303 || (status < 303 && method === "POST"));
  if (url.origin === from.origin && !becomesGet) return { url, method, headers, body };
  if (!reads && !becomesGet)
    throw new AccessDenied(`${from.host} redirected a ${method} to another origin, which is not followed.`);
  const kept = [...headers].filter(([name]) =>
    url.origin === from.origin ? !name.startsWith("content-") : FORWARDED_HEADERS.test(name),
  );
  return { url, method: becomesGet ? "GET" : method, headers: new Headers(kept), body: undefined };
}

/** As `fetch` follows them, except that no body and no header of the caller's own goes to another origin. */
export async function followRedirects(
  first: Hop,
  send: (hop: Hop) => Promise<Response>,
  mayFollow: (url: URL, status: number) => boolean = () => true,
): Promise<Response> {
  for (let hop = first, count = 0; ; count++) {
    const response = await send(hop);
    const location = response.headers.get("location");
    if (!REDIRECT_STATUSES.includes(response.status) || !location || !URL.canParse(location, hop.url.href))
      return response;
    const url = new URL(location, hop.url);
    if (!mayFollow(url, response.status)) return response;
    await response.body?.cancel();
    if (count === REDIRECTS_MAX) throw new AccessDenied(`${first.url.host} redirected over ${REDIRECTS_MAX} times.`);
    hop = nextHop(hop, response.status, url);
  }
}
