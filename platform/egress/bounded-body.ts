export class ReplyTooLarge extends Error {}

/** Fails as soon as more than `bytesMax` have come, counted after decompression, and hangs up. */
export function bounded(response: Response, bytesMax: number, onPassed?: () => void): Response {
  if (!response.body) return response;
  let bytes = 0;
  const counting = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      if ((bytes += chunk.length) <= bytesMax) return controller.enqueue(chunk);
      onPassed?.();
      controller.error(new ReplyTooLarge(`the reply is over ${bytesMax} bytes (maxResponseBytes)`));
    },
  });
  return new Response(response.body.pipeThrough(counting), response);
}
