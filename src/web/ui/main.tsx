import { render } from "preact";
import { App } from "./app.tsx";
import { finishSignIn } from "./lib/api.ts";
import { connectEventStream } from "./lib/live.ts";
import { startRouter } from "./lib/router.ts";
import "@xterm/xterm/css/xterm.css";
import "asciinema-player/dist/bundle/asciinema-player.css";
import "./styles/index.css";

finishSignIn();
startRouter();
render(<App />, document.body);
connectEventStream();
