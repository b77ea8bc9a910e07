import type { Protocol, TokenCounts } from "./script.ts";

/** A protocol-independent conversation entry. `answer` is an assistant message that ended a turn. */
export interface Entry {
  kind: "system" | "user" | "answer" | "call" | "result";
  text: string;
}

export interface Tool {
  name: string;
  /** The names of its parameters; undefined for a tool that takes free text. */
  parameters: string[] | undefined;
}

export interface Conversation {
  model: string;
  effort: string | undefined;
  entries: Entry[];
  tools: Tool[];
  /** The property names of the required response schema; empty if the response is free text. */
  format: string[];
}

export type ModelMessage = { text: string } | { tool: Tool; input: unknown };
export type ServerEvent = { type?: string; [field: string]: unknown } | "[DONE]";

/** Parses the requests and serializes the responses of one model API. */
export interface ProtocolAdapter<Body = never> {
  protocol: Protocol;
  path: RegExp;
  parse(body: Body): Conversation;
  stream(message: ModelMessage, model: string, usage: TokenCounts): ServerEvent[];
}

export type Content = string | { text?: string }[] | null | undefined;
export interface Schema {
  properties?: object;
}

export function getContentText(content: Content): string {
  return typeof content === "string" ? content : (content ?? []).map((part) => part.text ?? "").join("\n");
}

export function listPropertyNames(schema: Schema | undefined): string[] {
  return Object.keys(schema?.properties ?? {});
}

export function getEntryKind(role: string | undefined): Entry["kind"] {
  return role === "user" ? "user" : role === "assistant" ? "answer" : role === "tool" ? "result" : "system";
}
