import { createServer, type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { describeError } from "../../platform/errors.ts";
import type { ProtocolAdapter, ServerEvent } from "./adapter.ts";
import { anthropicAdapter } from "./anthropic.ts";
import { chatAdapter } from "./chat.ts";
import { buildModelMessage, getCurrentTurn, isAuxiliaryRequest, listEntryTexts, takeNextAction } from "./model.ts";
import { responsesAdapter } from "./responses.ts";
import type { ErrorAction, ModelRequest, ScriptRule } from "./script.ts";

const ADAPTERS: ProtocolAdapter[] = [anthropicAdapter, responsesAdapter, chatAdapter];
const DEFAULT_USAGE = { input: 100, output: 20 };
/** Bounds memory use, because a lab may run for days. */
const MAX_RECORDED_REQUESTS = 2000;
const ERROR_TYPES: Record<number, string> = {
  400: "invalid_request_error",
  401: "authentication_error",
  403: "permission_error",
  404: "not_found_error",
  429: "rate_limit_error",
  529: "overloaded_error",
};

/** Rules can run commands through the agent, so they are set only in-process, never over HTTP. */
export interface Gateway {
  readonly url: string;
  readonly port: number;
  addRules(...rules: ScriptRule[]): Promise<void>;
  /** Unblocks current and future actions with this `hold`. */
  release(hold: string): Promise<void>;
  /** Returns the non-auxiliary requests whose prompt contains `text`, oldest first. */
  listRequests(text?: string): Promise<ModelRequest[]>;
  close(): Promise<void>;
}

function sendJson(response: ServerResponse, status: number, body: unknown): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body ?? null));
}

/** Sends an error body that both Anthropic and OpenAI clients can parse. */
function sendError(response: ServerResponse, { error: status, message, fields, headers = {} }: ErrorAction): void {
  const error = { type: ERROR_TYPES[status] ?? "api_error", message: message ?? STATUS_CODES[status] ?? "Error" };
  for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
  sendJson(response, status, { type: "error", error: { ...error, ...fields } });
}

function formatEvent(event: ServerEvent): string {
  if (event === "[DONE]") return "data: [DONE]\n\n";
  return `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`;
}

/** Serves a scripted model on loopback. A `port` of 0 selects a free port. */
export async function startGateway(port = 0): Promise<Gateway> {
  const rules: ScriptRule[] = [];
  const recorded: ModelRequest[] = [];
  const holds = new Map<string, PromiseWithResolvers<void>>();

  function getHold(name: string): PromiseWithResolvers<void> {
    return holds.getOrInsertComputed(name, () => Promise.withResolvers());
  }

  async function handleModelRequest(
    adapter: ProtocolAdapter,
    request: IncomingMessage,
    response: ServerResponse,
  ): Promise<void> {
    const conversation = adapter.parse((await json(request)) as never);
    const { model, effort, entries, tools } = conversation;
    const turn = getCurrentTurn(conversation);
    const record: ModelRequest = {
      protocol: adapter.protocol,
      model,
      effort,
      key: String(request.headers["x-api-key"] ?? request.headers.authorization ?? "").replace(/^Bearer /, ""),
      prompt: listEntryTexts(turn, "user").join("\n"),
      toolResults: listEntryTexts(turn, "result"),
      text: entries.map((entry) => entry.text).join("\n"),
      tools: tools.map((tool) => tool.name),
      isAuxiliary: isAuxiliaryRequest(conversation),
      state: "held",
    };
    if (recorded.push(record) > MAX_RECORDED_REQUESTS) recorded.shift();
    response.on("close", () => {
      if (record.state === "held") record.state = "dropped";
    });

    const action = takeNextAction(conversation, rules);
    if (action.hold) await getHold(action.hold).promise;
    if (record.state === "dropped") return;
    record.state = "answered";
    if ("error" in action) return sendError(response, action);
    const events = adapter.stream(buildModelMessage(action, tools), model, action.usage ?? DEFAULT_USAGE);
    response.writeHead(200, { "content-type": "text/event-stream" }).end(events.map(formatEvent).join(""));
  }

  async function routeRequest(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (request.headers.origin) return sendError(response, { error: 403 });
    const [path = ""] = (request.url ?? "").split("?");
    if (request.method !== "POST")
      return path === "/health" ? sendJson(response, 200, {}) : sendError(response, { error: 404 });
    const adapter = ADAPTERS.find((candidate) => candidate.path.test(path));
    return adapter ? handleModelRequest(adapter, request, response) : sendError(response, { error: 404 });
  }

  const server = createServer((request, response) => {
    routeRequest(request, response).catch((error) =>
      sendError(response, { error: 400, message: describeError(error) }),
    );
  });
  server.on("connect", (_, socket) => socket.destroy());
  await new Promise<void>((listening, fail) => server.on("error", fail).listen(port, "127.0.0.1", listening));
  const boundPort = (server.address() as AddressInfo).port;
  return {
    url: `http://127.0.0.1:${boundPort}`,
    port: boundPort,
    addRules: async (...added) => void rules.push(...structuredClone(added)),
    release: async (name) => getHold(name).resolve(),
    listRequests: async (text = "") =>
      structuredClone(recorded.filter(({ isAuxiliary, prompt }) => !isAuxiliary && prompt.includes(text))),
    close: () =>
      new Promise((closed) => {
        server.close(() => closed());
        server.closeAllConnections();
      }),
  };
}
