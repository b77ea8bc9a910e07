/** Streams `chunks` with backpressure: the generator advances only as the client reads. */
export function createStreamingResponse(
  chunks: AsyncGenerator<string> | Generator<string>,
  contentType: string,
): Response {
  const body = new ReadableStream({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (done) controller.close();
      else controller.enqueue(Buffer.from(value));
    },
    cancel: async () => void (await chunks.return(undefined)),
  });
  return new Response(body, { headers: { "content-type": contentType, "x-content-type-options": "nosniff" } });
}
