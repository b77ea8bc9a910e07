import { FitAddon } from "@xterm/addon-fit";
import { Unicode11Addon } from "@xterm/addon-unicode11";
import { Terminal } from "@xterm/xterm";
import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { RunnerResponse } from "../../../pty/protocol.ts";
import { buildUrlWithKey } from "../lib/api.ts";

const RECONNECT_DELAY_MS = 500;
/** A narrower container is being hidden or laid out, and must not resize the session's terminal. */
const MIN_COLUMNS = 10;
const UNKNOWN_SESSION_CLOSE_CODE = 4404;
/** Well below the relay's maximum message size. */
const INPUT_CHUNK_BYTES = 64 << 10;

function createTerminal(container: HTMLElement): { terminal: Terminal; fit: FitAddon } {
  const { fontFamily, color, backgroundColor } = getComputedStyle(container);
  const theme = { foreground: color, background: backgroundColor };
  const terminal = new Terminal({
    fontFamily,
    fontSize: 13,
    lineHeight: 1.2,
    scrollback: 5000,
    theme,
    allowProposedApi: true,
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  // The same character widths as the session's own screen.
  terminal.loadAddon(new Unicode11Addon());
  terminal.unicode.activeVersion = "11";
  terminal.attachCustomKeyEventHandler((event) => {
    if (event.key !== "F6" || !event.shiftKey) return true;
    event.preventDefault();
    container.closest("main")?.focus();
    return false;
  });
  terminal.open(container);
  return { terminal, fit };
}

/** Renders session `id` in `container`. Returns a function that disconnects and disposes of the terminal. */
function attachTerminal(container: HTMLElement, id: string): () => void {
  const { terminal, fit } = createTerminal(container);
  let socket: WebSocket;
  let hasEnded = false;
  let retryTimer: ReturnType<typeof setTimeout> | undefined;

  const sendData = (data: string | Uint8Array<ArrayBuffer>): void => {
    if (socket.readyState === WebSocket.OPEN) socket.send(data);
  };
  function requestResize(): void {
    const size = fit.proposeDimensions();
    if (hasEnded) fit.fit();
    else if (size && size.cols >= MIN_COLUMNS)
      sendData(JSON.stringify({ type: "resize", cols: size.cols, rows: size.rows }));
  }
  function handleMessage(message: RunnerResponse): void {
    // Control messages go through xterm's write queue, which preserves their order relative to the output bytes.
    if (message.type === "size") terminal.write("", () => terminal.resize(message.cols, message.rows));
    else if (message.type === "snapshot") terminal.write("\x1bc");
    else if (message.type === "exit") {
      hasEnded = true;
      terminal.options.disableStdin = true;
      terminal.write("\x1b[?25l", requestResize);
    }
  }
  function openSocket(): void {
    socket = new WebSocket(buildUrlWithKey(`sessions/${id}/ws`).replace("http", "ws"));
    socket.binaryType = "arraybuffer";
    socket.onopen = requestResize;
    socket.onmessage = ({ data }) =>
      typeof data === "string" ? handleMessage(JSON.parse(data)) : terminal.write(new Uint8Array(data));
    socket.onclose = ({ code }) => {
      if (!hasEnded && code !== UNKNOWN_SESSION_CLOSE_CODE) retryTimer = setTimeout(openSocket, RECONNECT_DELAY_MS);
    };
  }

  openSocket();
  terminal.onData((text) => {
    const bytes = new TextEncoder().encode(text);
    for (let offset = 0; offset < bytes.length; offset += INPUT_CHUNK_BYTES)
      sendData(bytes.subarray(offset, offset + INPUT_CHUNK_BYTES));
  });
  terminal.onBinary((text) => sendData(Uint8Array.from(text, (character) => character.charCodeAt(0))));
  const observer = new ResizeObserver(requestResize);
  observer.observe(container);
  terminal.focus();
  return () => {
    hasEnded = true;
    clearTimeout(retryTimer);
    observer.disconnect();
    socket.close();
    terminal.dispose();
  };
}

export function LiveTerminal({ id }: { id: string }): VNode {
  const containerRef = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => (containerRef.current ? attachTerminal(containerRef.current, id) : undefined), [id]);
  return <div class="screen-box" ref={containerRef} />;
}
