// Only the compiled binary imports this module. In the source tree, dist/dashboard.txt may not exist.
import bundle from "../../dist/dashboard.txt" with { type: "text" };

export const text: string = bundle;
