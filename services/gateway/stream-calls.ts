import { piecesOf, textOf } from "../../core/content.js";
import { isSpoken } from "../../core/transcript.js";
import { errorOf } from "../../core/views/messages.js";
import { PIECE_LENGTH, WatchCursor } from "../../core/views/watch.js";
import type { Record, Scope } from "../../gen/runnel/v1/record.js";
import type { WatchEvent } from "../../gen/runnel/v1/runnel.js";
import { readState, wholeRecord } from "../../platform/read-log.js";
import type { CallContext } from "../../platform/rpc/service.js";
import type { GatewayService } from "../../platform/rpc/services.js";
import type { Interest } from "./feeds.js";
import { follow } from "./follow.js";
import { pagesOf, recordsAfter } from "./paging.js";
import { authorizeRun, type Parts } from "./parts.js";
import { seqOf } from "./requests.js";

/** A replay takes a moment to arrive, and the deltas until then show the same gap. */
const REPLAY_GAP_MS = 250;

type Request = { scope: Scope | undefined; runId: string };

function wordsIn({ body }: Record): string {
  if (body?.$case === "outputProduced") return textOf(body.value.output);
  return body?.$case === "modelCallFinished" && isSpoken(body.value) ? body.value.text : "";
}

/** Each stream sends a first message at once, even an empty one, which tells the caller that the Run exists. */
export function streamCalls(parts: Parts): Pick<GatewayService, "stream" | "streamText" | "watch"> {
  const { log, scheduler, feeds, access } = parts;

  async function* news(request: Request, context: CallContext | undefined, after: number, interest?: Interest) {
    const { target } = await authorizeRun(parts, context, "read", request);
    const inbox = feeds.join(target.runId, interest);
    try {
      inbox.markStale();
      for await (const next of follow(log, inbox, target, after, context?.signal)) {
        // A stream must not outlive its key. A quiet Run's ends at the next check of its head.
        await access.authorize(context?.key, "read");
        yield { ...next, target, inbox };
      }
    } finally {
      inbox.leave();
    }
  }

  return {
    async *stream(request, context) {
      const after = seqOf(request.after);
      for await (const { commits } of news(request, context, after)) {
        for (const records of pagesOf(recordsAfter(after, commits))) yield { records };
      }
    },

    async *streamText(request, context) {
      const after = seqOf(request.after);
      const { target } = await authorizeRun(parts, context, "read", request);
      const { workflow, structured } = (await readState(log, target)).admission;
      // An answer that does not fit its schema is taken back, so only the output that does counts as said.
      const speaks = workflow || structured ? "outputProduced" : "modelCallFinished";
      yield { text: "", seq: after, more: false };
      for await (const { commits } of news(request, context, after)) {
        for (const record of recordsAfter(after, commits)) {
          if (record.body?.$case !== speaks) continue;
          const words = wordsIn(await wholeRecord(log, target, record));
          let left = words.length;
          for (const text of piecesOf(words, PIECE_LENGTH))
            yield { text, seq: record.seq, more: (left -= text.length) > 0 };
        }
      }
      // The reader may have resumed after the settlement, and must still learn of a failure.
      const { settlement } = await readState(log, target);
      const error = settlement && errorOf(target.runId, settlement);
      if (error) throw error;
    },

    async *watch(request, context) {
      const cursor = new WatchCursor(request.after);
      if (cursor.seq > 0 && cursor.callSeq === 0) {
        const { modelCall } = await readState(log, (await authorizeRun(parts, context, "read", request)).target);
        if (modelCall && modelCall.seq <= cursor.seq) cursor.callSeq = modelCall.seq;
      }
      // An executor sends deltas only once a viewer has asked, so each Attempt must be asked.
      let mustAsk = true;
      let askedMs = -Infinity;
      for await (const { commits, heardDeltas, atHead, target, inbox } of news(
        request,
        context,
        cursor.seq,
        "deltas",
      )) {
        const events: WatchEvent[] = [];
        for (const record of recordsAfter(cursor.seq, commits)) {
          const whole = record.body?.$case === "modelCallFinished" ? await wholeRecord(log, target, record) : record;
          events.push(...cursor.onRecord(record, whole));
          mustAsk ||= record.body?.$case === "attemptStarted";
          if (record.blob) for (const page of pagesOf(events.splice(0))) yield { events: page };
        }
        // Deltas can overtake the Record that starts their call, and then wait for it.
        if (inbox.liveCall?.callSeq === cursor.callSeq) {
          events.push(...cursor.onDeltas(inbox.liveCall.from(cursor.offsets)));
          mustAsk ||= inbox.liveCall.hasGap && performance.now() - askedMs > REPLAY_GAP_MS;
        }
        // Asking and deltas can both be lost, and a call that has gone quiet leaves no gap to notice.
        mustAsk ||= cursor.callSeq > 0 && commits.length === 0 && !heardDeltas;
        if (atHead && mustAsk) {
          mustAsk = false;
          askedMs = performance.now();
          scheduler.replay({ runId: target.runId }).catch(() => (mustAsk = true));
        }
        if (events.length > 0 || !heardDeltas) for (const page of pagesOf(events)) yield { events: page };
      }
    },
  };
}
