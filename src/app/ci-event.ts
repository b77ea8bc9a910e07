// The forge whose CI service runs `gitmoot ci`.
export { readActionsEvent as readCiEvent } from "../forge/github/actions-event.ts";
