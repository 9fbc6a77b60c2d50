import { stringifyJson } from "../../../../core/json.js";
import type { ModelToolCall } from "../../../../core/model.js";
import { asCount, asFields, asText, type Fields } from "../loose-json.js";
import type { ReplySize } from "../reply-size.js";

interface SignedCall extends ModelToolCall {
  signature: string;
}

/** Puts calls together from their deltas. Any of index, id and name may be missing, empty or repeated. */
export class ToolCalls {
  readonly all: SignedCall[] = [];
  readonly #byIndex = new Map<number, SignedCall>();
  readonly #byId = new Map<string, SignedCall>();

  constructor(private readonly size: ReplySize) {}

  /** Says whether the delta held anything. */
  add(delta: Fields): boolean {
    const { name: givenName, arguments: given = null } = asFields(delta.function);
    const id = asText(delta.id);
    const name = asText(givenName);
    const piece = typeof given === "string" || given === null ? asText(given) : stringifyJson(given);
    const signature = asText(asFields(asFields(delta.extra_content).google).thought_signature);
    if (!(id || name || piece || signature)) return false;

    const index = asCount(delta.index);
    const call = this.#find(index, id, name) ?? this.#open();
    if (index !== undefined) this.#byIndex.set(index, call);
    if (id) this.#byId.set(id, call);
    call.id ||= this.size.keep(id);
    call.name ||= this.size.keep(name);
    call.signature ||= this.size.keep(signature);
    call.arguments += this.size.keep(piece);
    return true;
  }

  #find(index: number | undefined, id: string, name: string): SignedCall | undefined {
    const known = this.#byId.get(id);
    if (index !== undefined) {
      const call = this.#byIndex.get(index);
      if (!call || !id || !call.id || call.id === id) return call;
      // Some servers put every call at index 0, and only the id tells them apart.
      return known;
    }
    const latest = this.all.at(-1);
    return known ?? ((id && (latest?.id || latest?.name)) || (name && latest?.name) ? undefined : latest);
  }

  #open(): SignedCall {
    this.size.keepEntry();
    const call = { id: "", name: "", arguments: "", signature: "" };
    this.all.push(call);
    return call;
  }
}
