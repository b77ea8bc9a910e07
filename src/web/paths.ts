// Paths relative to /api/v1. The page requests them, and an export uses them as the keys of its stored responses.
const encodeSegment = encodeURIComponent;

export const getGraphRoute = (id: string): string => `graphs/${encodeSegment(id)}`;
export const getJobRoute = (id: string): string => `jobs/${encodeSegment(id)}`;
export const getOutputRoute = (id: string, attempt: number): string => `${getJobRoute(id)}/output?attempt=${attempt}`;
export const getCommitsRoute = (runId: string, stepId: string): string =>
  `runs/${encodeSegment(runId)}/steps/${encodeSegment(stepId)}/commits`;
export const getArtifactRoute = (runId: string, stepId: string, name: string): string =>
  `runs/${encodeSegment(runId)}/steps/${encodeSegment(stepId)}/artifacts/${encodeSegment(name)}`;
