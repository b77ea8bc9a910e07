import { create } from "asciinema-player";
import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { sendRequest } from "../lib/api.ts";

export function Replay({ id }: { id: string }): VNode {
  const containerRef = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    if (!containerRef.current) return;
    const player = create({ data: () => sendRequest(`sessions/${id}/cast`) }, containerRef.current, {
      autoPlay: !matchMedia("(prefers-reduced-motion: reduce)").matches,
      preload: true,
      idleTimeLimit: 2,
      fit: "both",
      controls: true,
      terminalFontFamily: getComputedStyle(containerRef.current).fontFamily,
    });
    return () => player.dispose();
  }, [id]);
  return <div class="screen-box" ref={containerRef} />;
}
