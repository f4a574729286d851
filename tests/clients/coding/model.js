// A scripted model on loopback, in the API of each coding client's provider.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const frames = (events) => events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");

// Each API says which tools a request offers, what it holds after the model's last call, and how to stream a turn.
// A turn is `{id, name, input}` for a call, or `{text}`.

export const anthropic = {
  isTurn: (url) => new URL(url, "http://model").pathname === "/v1/messages",
  offered: (body) => body.tools.map(({ name }) => name),
  news: ({ messages }) => messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1),
  stream({ id, name, input, text }) {
    const usage = { input_tokens: 1, output_tokens: 1 };
    const block = text ? { type: "text", text: "" } : { type: "tool_use", id, name, input: {} };
    const delta = text ? { type: "text_delta", text } : { type: "input_json_delta", partial_json: JSON.stringify(input) };
    return [
      { type: "message_start", message: { id: `msg_${id}`, type: "message", role: "assistant", model: "scripted", content: [], usage } },
      { type: "content_block_start", index: 0, content_block: block },
      { type: "content_block_delta", index: 0, delta },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: text ? "end_turn" : "tool_use" }, usage },
      { type: "message_stop" },
    ].map((event) => `event: ${event.type}\n${frames([event])}`).join("");
  },
};

const namesIn = (tool) => (tool.type === "namespace" ? tool.tools.map(({ name }) => `${tool.name}.${name}`) : [tool.name ?? tool.type]);

export const openaiResponses = {
  isTurn: (url) => url.endsWith("/responses"),
  offered: (body) => [body, ...body.input].flatMap(({ tools = [] }) => tools.flatMap(namesIn)),
  news: ({ input }) => input.slice(input.findLastIndex(({ type }) => type?.endsWith("_call")) + 1),
  stream({ id, name, input, text }) {
    const [bare, namespace] = name?.split(".").reverse() ?? [];
    let item = { type: "function_call", call_id: id, namespace, name: bare, arguments: JSON.stringify(input) };
    if (typeof input === "string") item = { type: "custom_tool_call", call_id: id, name, input };
    if (text) item = { type: "message", role: "assistant", content: [{ type: "output_text", text }] };
    return frames([{ type: "response.output_item.done", item }, { type: "response.completed", response: { id } }]);
  },
};

export const gemini = {
  isTurn: (url) => url.includes(":streamGenerateContent"),
  offered: (body) => body.tools.flatMap(({ functionDeclarations }) => functionDeclarations.map(({ name }) => name)),
  news: ({ contents }) => contents.slice(contents.findLastIndex(({ role }) => role === "model") + 1),
  stream({ name, input, text }) {
    const part = text ? { text } : { functionCall: { name, args: input } };
    return frames([{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] }]);
  },
};

export const openaiChat = {
  isTurn: (url) => url.endsWith("/chat/completions"),
  offered: (body) => body.tools.map((tool) => tool.function.name),
  news: anthropic.news,
  stream({ id, name, input, text }) {
    const call = { index: 0, id, type: "function", function: { name, arguments: JSON.stringify(input) } };
    const choice = text ? { delta: { content: text }, finish_reason: "stop" } : { delta: { tool_calls: [call] }, finish_reason: "tool_calls" };
    return `${frames([{ choices: [{ index: 0, ...choice }] }])}data: [DONE]\n\n`;
  },
};

/** The test speaks as the model: it waits for each request, and answers it. */
export class Model {
  #turns = 0;
  #next = Promise.withResolvers();

  static async start(t, api) {
    const model = Object.assign(new Model(), { api });
    const server = createServer(async (request, response) => {
      // Gemini CLI also has an image's tokens counted.
      if (!api.isTurn(request.url)) return response.setHeader("Content-Type", "application/json").end('{"totalTokens": 1}');
      model.#next.resolve({ body: await json(request), response });
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    t.after(() => server.close().closeAllConnections());
    model.url = `http://127.0.0.1:${server.address().port}`;
    return model;
  }

  /** For a client that has ended, and so will send no more. */
  fail(error) {
    this.#next.promise.catch(() => {});
    this.#next.reject(error);
  }

  /** Gives the body of the next request. */
  async hear() {
    this.request = await this.#next.promise;
    this.#next = Promise.withResolvers();
    return this.request.body;
  }

  say(turn) {
    this.#turns += 1;
    this.request.response.setHeader("Content-Type", "text/event-stream").end(this.api.stream({ id: `call_${this.#turns}`, ...turn }));
  }

  /** Gives what the client sent back. */
  async call(name, input) {
    this.say({ name, input });
    return this.api.news(await this.hear());
  }
}
