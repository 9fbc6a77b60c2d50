import type { ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { stringifyJson } from "../../core/json.js";

/** One reply. Its deltas come first, then `stall`, then `cut` or its end. */
export interface Turn {
  /** Each item is one delta. */
  text?: string | Iterable<string> | AsyncIterable<string>;
  reasoning?: string;
  /** Arguments that are a string are sent as they are. */
  toolCalls?: { name: string; arguments?: object | string; id?: string }[];
  /** More fields of the message, as one delta. */
  delta?: object;
  /** As the protocol has it. 10 tokens in and 5 out unless set; `null` reports none. */
  usage?: object | null;
  finishReason?: string;
  /** The pause after each delta of text. */
  delayMs?: number;
  /** Hangs until the connection closes, or until the promise resolves. */
  stall?: boolean | PromiseLike<unknown>;
  cut?: boolean;
  /** An HTTP error in place of all the above. */
  error?: { status: number; message?: string; code?: string; headers?: Record<string, string> };
}

export interface Request {
  raw: string;
  body: any;
  /** Without the system prompt. */
  messages: { role: string; content: string; tool_calls?: any[]; tool_call_id?: string }[];
  /** How many assistant messages it holds. */
  turn: number;
  /** How many requests with the same bytes came before it. */
  tries: number;
  timeMs: number;
  /** Resolves when its reply has ended or its connection has closed. */
  closed: Promise<unknown>;
}

type Answer = Turn | ((request: Request) => Turn | Promise<Turn>);

/** A list is indexed by `request.turn`, so a repeated request gets the same reply. Its last item serves the rest. */
export type Script = Answer | Answer[];

/** A Turn that calls tools, each given as a name or as `[name, arguments]`. */
export function calls(...wanted: (string | [name: string, input: object | string])[]): Turn {
  return { toolCalls: wanted.map((call) => [call].flat()).map(([name, input]: any) => ({ name, arguments: input })) };
}

export async function turnOf(script: Script, request: Request): Promise<Turn> {
  const fault = unpaired(request.messages);
  if (fault) return { error: { status: 400, message: fault } };
  const answer = Array.isArray(script) ? (script[request.turn] ?? script.at(-1)!) : script;
  return typeof answer === "function" ? answer(request) : answer;
}

function unpaired(messages: Request["messages"]): string | undefined {
  let open: string[] = [];
  for (const { role, tool_calls = [], tool_call_id = "" } of messages) {
    if (role === "tool") {
      if (!open.includes(tool_call_id)) return `The result for "${tool_call_id}" answers no open call.`;
      open = open.filter((id) => id !== tool_call_id);
      continue;
    }
    if (open.length > 0) break;
    open = tool_calls.map(({ id }) => id);
    if (open.includes("") || new Set(open).size < open.length) return "A call's id is empty or repeats.";
  }
  return open.length > 0 ? `The call "${open[0]}" has no result.` : undefined;
}

/** Writes a Turn as streaming Chat Completions. */
export async function sendTurn(turn: Turn, request: Request, response: ServerResponse): Promise<void> {
  if (turn.error) {
    const { status, headers, message = "The script says no.", code } = turn.error;
    response.writeHead(status, { "content-type": "application/json", ...headers });
    return void response.end(JSON.stringify({ error: { message, code } }));
  }
  response.writeHead(200, { "content-type": "text/event-stream" });
  const send = (chunk: object) => response.write(`data: ${JSON.stringify(chunk)}\n\n`);
  const delta = (delta: object, finish_reason: string | null = null) =>
    send({ choices: [{ index: 0, delta, finish_reason }] });
  const { text = [], toolCalls = [], usage = { prompt_tokens: 10, completion_tokens: 5 } } = turn;

  delta({ role: "assistant", reasoning_content: turn.reasoning, ...turn.delta });
  for await (const content of typeof text === "string" ? [text] : text) {
    if (response.destroyed) return;
    delta({ content });
    if (turn.delayMs) await sleep(turn.delayMs);
  }
  toolCalls.forEach(({ name, arguments: input = {}, id }, index) => {
    const call = { name, arguments: typeof input === "string" ? input : stringifyJson(input) };
    delta({ tool_calls: [{ index, id: id ?? `call_${request.turn}_${index}`, type: "function", function: call }] });
  });
  if (turn.stall) await Promise.race([request.closed, ...(turn.stall === true ? [] : [turn.stall])]);
  if (turn.cut) return void response.write("\n", () => response.destroy());
  delta({}, turn.finishReason ?? (toolCalls.length > 0 ? "tool_calls" : "stop"));
  if (usage) send({ choices: [], usage });
  response.end("data: [DONE]\n\n");
}
