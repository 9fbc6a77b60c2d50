import { stringifyJson } from "../../../core/json.js";
import type { ModelToolCall } from "../../../core/model.js";
import { checkCallCount } from "./reply-checks.js";
import { countIn, fieldsIn, isFields, textIn, type Fields } from "./wire.js";

interface PartialCall extends ModelToolCall {
  extra: Fields | null;
}

/** Joins the pieces of a reply's tool calls. Servers leave out, repeat or blank any of `index`, `id` and `name`. */
export class ChatCalls {
  readonly all: PartialCall[] = [];
  readonly #byIndex = new Map<number, PartialCall>();
  readonly #byId = new Map<string, PartialCall>();

  /** `keep` is told of all text that is held on to. Returns false for a piece that says nothing. */
  add(piece: Fields, keep: (text: string) => string): boolean {
    const { name: givenName, arguments: given } = fieldsIn(piece.function);
    const [id, name] = [textIn(piece.id), textIn(givenName)];
    const written =
      typeof given === "string" ? given : given === undefined || given === null ? "" : stringifyJson(given);
    const extra = isFields(piece.extra_content) ? piece.extra_content : undefined;
    if (!id && !name && !written && !extra) return false;

    const index = countIn(piece.index);
    const call = this.#find(index, id, name) ?? this.#open();
    if (index !== undefined) this.#byIndex.set(index, call);
    if (id && !call.id) this.#byId.set((call.id = keep(id)), call);
    call.name ||= keep(name);
    call.arguments += keep(written);
    if (extra) {
      keep(stringifyJson(extra));
      call.extra = { ...call.extra, ...extra };
    }
    return true;
  }

  #find(index: number | undefined, id: string, name: string): PartialCall | undefined {
    const isNew = id !== "" && !this.#byId.has(id);
    if (index !== undefined) {
      const call = this.#byIndex.get(index);
      if (isNew) return call?.id ? undefined : call;
      // Where all calls share an index, the id tells them apart. Where they share an id, the index does.
      return call && id && call.id && call.id !== id ? this.#byId.get(id) : call;
    }
    if (id && !isNew) return this.#byId.get(id);
    const latest = this.all.at(-1);
    return (isNew && (latest?.id || latest?.name)) || (name && latest?.name) ? undefined : latest;
  }

  #open(): PartialCall {
    checkCallCount(this.all.length + 1);
    const call = { id: "", name: "", arguments: "", extra: null };
    this.all.push(call);
    return call;
  }
}
