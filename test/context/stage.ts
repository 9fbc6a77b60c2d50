import { afterAll, beforeAll, onTestFinished } from "vitest";
import { localStore, session, type ModelClient, type ModelRequest, type SessionOptions } from "../../sdk/index.js";
import { scratchFolder } from "../servers/scratch-folder.js";

/** Opens sessions on one JetStream folder, which a later one finds as an earlier one left it. */
export function sessions() {
  let folder;
  beforeAll(async () => void (folder = await scratchFolder()));
  afterAll(() => folder.remove());
  return async (model: ModelClient | ModelClient[], options: SessionOptions = {}) => {
    const opened = await session(model, { store: localStore(folder.path), ...options });
    onTestFinished(() => opened.close());
    return opened;
  };
}

export const isSummaryRequest = ({ system }: Pick<ModelRequest, "system">) => system.startsWith("Summarise the");

/** As a provider would count them, which is not as Runnel guesses. */
export const tokensOf = ({ system, messages }: Pick<ModelRequest, "system" | "messages">) =>
  Math.ceil(messages.reduce((sum, { content }) => sum + content.length + 10, system.length) / 3);

/** A summary that keeps the facts, and nothing else. */
export const factsIn = (text: string) => [...new Set(text.match(/FACT-\w+/g))].join(" ") || "Nothing of note.";
