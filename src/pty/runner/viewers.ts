import type { Channel, RunnerResponse } from "../protocol.ts";
import type { Screen } from "./screen.ts";

/** A viewer with this backlog receives no more output until it drains, and then receives a new snapshot. */
const MAX_BACKLOG_BYTES = 1 << 20;

export class Viewers {
  private readonly screen: Screen;
  private readonly synchronized = new Set<Channel<RunnerResponse>>();
  private readonly lagging = new Set<Channel<RunnerResponse>>();

  constructor(screen: Screen) {
    this.screen = screen;
  }

  /** Sends the snapshot and subscribes `viewer` synchronously, so that no output is lost between the two. */
  add(viewer: Channel<RunnerResponse>): void {
    viewer.send({ type: "size", cols: this.screen.cols, rows: this.screen.rows });
    viewer.send({ type: "snapshot" });
    viewer.send(this.screen.createSnapshot());
    this.synchronized.add(viewer);
  }

  remove(viewer: Channel<RunnerResponse>): void {
    this.synchronized.delete(viewer);
    this.lagging.delete(viewer);
  }

  /** Sends a new snapshot to `viewer` if it was lagging, and subscribes it again. */
  resynchronize(viewer: Channel<RunnerResponse>): void {
    if (this.lagging.delete(viewer)) this.add(viewer);
  }

  broadcast(content: Uint8Array | RunnerResponse): void {
    for (const viewer of this.synchronized) {
      viewer.send(content);
      if (viewer.getBacklogBytes() < MAX_BACKLOG_BYTES) continue;
      this.synchronized.delete(viewer);
      this.lagging.add(viewer);
    }
  }
}
