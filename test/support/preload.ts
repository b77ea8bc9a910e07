import { setDefaultTimeout } from "bun:test";

// For running one file by hand: Bun applies this to the first file only, so scripts/test.ts passes --timeout.
setDefaultTimeout(120_000);
