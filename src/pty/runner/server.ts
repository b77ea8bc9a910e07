// The server side of the runner's socket.
import { describeError, GitmootError } from "../../platform/errors.ts";
import { pollUntil } from "../../platform/wait.ts";
import { encodePaste, stripQueryResponses } from "../keys.ts";
import type { Channel, ChannelHandlers, RunnerRequest, RunnerResponse, TextState } from "../protocol.ts";
import type { Submission } from "../submission.ts";
import type { AgentMonitor } from "./agent-monitor.ts";
import type { RunnerContext } from "./context.ts";
import { pressKeys, sendToAgent, waitForTurn } from "./send.ts";
import { Viewers } from "./viewers.ts";

/** How long an exiting runner waits for its clients to read the remaining bytes and disconnect. */
const CLOSE_TIMEOUT_MS = 1000;

export class RunnerServer {
  readonly viewers: Viewers;
  /** The last submitted line. */
  submission: Submission | undefined;
  private readonly runner: RunnerContext;
  private readonly agent: AgentMonitor | undefined;
  private readonly clients = new Set<Channel<RunnerResponse>>();
  private readonly followers = new Set<Channel<RunnerResponse>>();

  constructor(runner: RunnerContext, agent: AgentMonitor | undefined) {
    this.runner = runner;
    this.agent = agent;
    this.viewers = new Viewers(runner.screen);
  }

  acceptClient(client: Channel<RunnerResponse>): ChannelHandlers<RunnerRequest> {
    const disconnectController = new AbortController();
    this.clients.add(client);
    const serveRequest = (request: RunnerRequest | Buffer): void =>
      void this.handleRequest(request, client, disconnectController.signal).catch((error) => {
        const { message, next } = error instanceof GitmootError ? error : new GitmootError(describeError(error));
        client.send({ type: "error", message, next });
      });
    return {
      onBytes: serveRequest,
      onMessage: serveRequest,
      onDrain: () => {
        this.viewers.resynchronize(client);
        if (this.followers.has(client)) this.runner.refresh();
      },
      onClose: () => {
        disconnectController.abort();
        this.clients.delete(client);
        this.followers.delete(client);
        this.viewers.remove(client);
      },
    };
  }

  /** Each `state` supersedes the previous one, so a follower with a backlog is skipped. */
  publishText(state: TextState): void {
    for (const follower of this.followers)
      if (follower.getBacklogBytes() === 0) follower.send({ type: "text", ...state });
  }

  publishSubmission(submission: Submission): void {
    this.submission = submission;
    for (const follower of this.followers) follower.send({ type: "submission", submission });
  }

  async close(code: number): Promise<void> {
    for (const client of this.clients) {
      this.viewers.resynchronize(client);
      client.send({ type: "exit", code });
      client.end();
    }
    await pollUntil(() => this.clients.size === 0, { timeoutMs: CLOSE_TIMEOUT_MS });
  }

  private typeInput(input: string | Buffer): void {
    this.runner.observeInput(input.toString());
    this.runner.writeInput(input);
  }

  private async handleRequest(
    request: RunnerRequest | Buffer,
    client: Channel<RunnerResponse>,
    disconnectSignal: AbortSignal,
  ): Promise<void> {
    const { runner, agent } = this;
    if (Buffer.isBuffer(request)) return this.typeInput(stripQueryResponses(request));
    switch (request.type) {
      case "attach":
        if (request.size) runner.resize(request.size);
        return this.viewers.add(client);
      case "resize":
        return runner.resize(request.size);
      case "follow":
        this.followers.add(client);
        if (this.submission) client.send({ type: "submission", submission: this.submission });
        return void runner.refresh();
      case "hook":
        runner.recordUpdater.handleHook(request.event);
        agent?.handleHook(request.event);
        break;
      case "keys":
        await pressKeys(runner, agent, request.keys, disconnectSignal);
        break;
      case "send":
        if (agent) await sendToAgent(runner, agent, request, disconnectSignal);
        else
          this.typeInput(
            encodePaste(request.text, runner.screen.modes.bracketedPasteMode) + (request.enter ? "\r" : ""),
          );
        break;
      case "turn":
        if (agent) await waitForTurn(runner, agent, disconnectSignal);
        break;
    }
    client.send({ type: "done" });
  }
}
