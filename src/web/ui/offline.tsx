// The entry point of an exported run's page.
import { render } from "preact";
import { startRouter } from "./lib/router.ts";
import { RunPage } from "./run/run.tsx";
import "./styles/index.css";

startRouter();
render(
  <main class="page">
    <RunPage id={document.getElementById("snapshot")?.dataset.id ?? ""} />
  </main>,
  document.body,
);
