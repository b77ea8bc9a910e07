import { main } from "./cmd/cli.ts";

await main(process.argv.slice(2));
