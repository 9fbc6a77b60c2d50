import { httpRequestOf } from "../../../core/http-request.js";
import { stringifyJson, type Json } from "../../../core/json.js";
import { canonical } from "../../../core/spec/canonical.js";
import { effectOfHttp, HTTP_TIMEOUT_SECONDS, RESPONSE_BYTES, type HttpTool } from "../../../core/spec/http-tool.js";
import { bounded, ReplyTooLarge } from "../../../platform/egress/bounded-body.js";
import { reasonOf } from "../../../platform/egress/egress.js";
import { revealHeaders } from "../../../platform/secrets/headers.js";
import { jsonTool } from "../tools/json-tool.js";
import { CallLost, type Tool, type ToolContext } from "../tools/tool.js";
import { resultOf } from "./reply.js";

/** A proxy that lost the server behind it, or a redirect that may come before or after the work. */
const SAYS_NOTHING_OF_THE_EFFECT = [302, 502, 504, 520, 524];

export function toolOfHttp(entry: HttpTool): Tool {
  const { name, description, onCrash, interruptible, inputSchema = { type: "object", properties: {} } } = entry;
  return jsonTool({
    name,
    description,
    inputSchemaJson: stringifyJson(inputSchema),
    effect: effectOfHttp(entry),
    onCrash,
    interruptible,
    identity: canonical(entry),
    run: (input, call) => callHttp(entry, input, call),
  });
}

/** An error invites another try, so a write gets one only when it was not sent or the server has refused it. */
async function callHttp(entry: HttpTool, input: Record<string, Json>, call: ToolContext): Promise<unknown> {
  const { method = "GET", timeoutSeconds = HTTP_TIMEOUT_SECONDS, maxResponseBytes = RESPONSE_BYTES } = entry;
  const writes = effectOfHttp(entry) !== "read";
  const { url, body, headers: named } = httpRequestOf(entry, input, call.id);
  const { host, origin } = new URL(url);
  const headers = await revealHeaders(named, (secret) => call.secret(secret, url));
  const late = AbortSignal.timeout(Math.ceil(timeoutSeconds * 1000));
  const why = (error: unknown) => (late.aborted ? `${timeoutSeconds} s passed (timeoutSeconds)` : reasonOf(error));
  let sent = false;

  const response = await call
    .fetch(url, {
      method,
      headers,
      body,
      signal: AbortSignal.any([call.signal, late]),
      idleSeconds: 0,
      onSend: () => (sent = true),
      // Any other would turn the request into a GET, whose answer says nothing of what was asked.
      mayFollow: (to, status) => (method === "GET" && !writes) || (status >= 307 && to.origin === origin),
    })
    .catch((error: unknown) => {
      if (!sent) throw new Error(`Nothing was sent to ${host}: ${why(error)}`);
      throw new (writes ? CallLost : Error)(`The request to ${host} was sent, and got no answer: ${why(error)}`);
    });

  const { status } = response;
  const done = response.ok || (writes && status === 303);
  const inDoubt = writes && SAYS_NOTHING_OF_THE_EFFECT.includes(status);
  const location = response.headers.get("location");
  const answered = `${host} answered HTTP ${status}${location ? ` (location: ${location})` : ""}`;
  let bytes: Uint8Array;
  try {
    bytes = new Uint8Array(await bounded(response, maxResponseBytes).arrayBuffer());
  } catch (error) {
    const tooLarge = error instanceof ReplyTooLarge;
    const fault = `${answered}, but ${tooLarge ? error.message : `its reply broke off: ${why(error)}`}`;
    if (writes && done && tooLarge) return `The request succeeded: ${fault}, and is left out.`;
    throw new (inDoubt || (writes && done) ? CallLost : Error)(fault);
  }
  if (done) return bytes.length > 0 ? resultOf(response.headers, bytes) : `${answered}, with no content.`;
  throw new (inDoubt ? CallLost : Error)(
    bytes.length > 0 ? `${answered}: ${new TextDecoder().decode(bytes)}` : answered,
  );
}
