import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { DefinitionSummary, OpenedRepo } from "../../workflow-routes.ts";
import { useAsyncAction } from "../components/action.tsx";
import { Icon } from "../components/icon.tsx";
import { Notice } from "../components/layout.tsx";
import { postJson } from "../lib/api.ts";
import { computeDepths } from "../lib/depths.ts";
import { capitalizeText, formatList, formatSentence } from "../lib/format.ts";
import { getRunHref, navigateTo } from "../lib/router.ts";

type Param = DefinitionSummary["params"][number];

function ParamControl({
  param: { name, type, default: paramDefault, required, choices, description, secret },
}: {
  param: Param;
}): VNode {
  const common = { id: `param-${name}`, name: `param.${name}`, "aria-describedby": description && `about-${name}` };
  const defaultValue = String(paramDefault ?? "");
  const [choice, setChoice] = useState(defaultValue);
  if (type === "bool") return <input {...common} type="checkbox" defaultChecked={paramDefault === true} />;
  if (secret && (type === "string" || type === "int"))
    return <input {...common} type="password" required={required} defaultValue={defaultValue} autocomplete="off" />;
  if (type === "text") return <textarea {...common} rows={4} required={required} defaultValue={defaultValue} />;
  if (type === "int") return <input {...common} type="number" step={1} required defaultValue={defaultValue} />;
  if (type === "string")
    return <input {...common} required={required} defaultValue={defaultValue} autocomplete="off" />;
  return (
    <select {...common} required value={choice} onChange={(event) => setChoice(event.currentTarget.value)}>
      {required && <option value="">Choose…</option>}
      {choices?.map((option) => (
        <option key={option} value={option}>
          {option}
        </option>
      ))}
    </select>
  );
}

function ParamField({ param }: { param: Param }): VNode {
  const { name, type, required, description } = param;
  return (
    <div class={`field field-${type}`}>
      <label for={`param-${name}`}>
        {name}
        {required && (
          <span class="muted" aria-hidden="true">
            {" "}
            required
          </span>
        )}
      </label>
      <ParamControl param={param} />
      {description && (
        <p class="muted" id={`about-${name}`}>
          {description}
        </p>
      )}
    </div>
  );
}

/** Each option's value is a JSON object that is merged into the body of `POST jobs/start`. */
function WorkerField({ opened, def }: { opened: OpenedRepo; def: DefinitionSummary }): VNode {
  const installed = opened.runtimes.filter(({ installed }) => installed).map(({ name }) => name);
  const renderOptions = (kind: string, names: string[]): VNode[] =>
    names.map((name) => (
      <option key={name} value={JSON.stringify({ [kind]: name })}>
        {name}
      </option>
    ));
  const hasMissingRuntime = def.missing.length > 0;
  const missingMessage = `${formatList(def.missing)} ${def.missing.length > 1 ? "are" : "is"} not installed`;
  if (installed.length + opened.agents.length === 0) {
    const install = opened.runtimes.find(({ name }) => def.missing.includes(name))?.install;
    return (
      <>
        {hasMissingRuntime && (
          <Notice tone="attention">{`${missingMessage}, and neither is another agent CLI. ${capitalizeText(install ?? "")}`}</Notice>
        )}
      </>
    );
  }
  return (
    <div class="field field-worker">
      <label for="worker">Run agent steps on</label>
      <select id="worker" name="worker" aria-describedby={hasMissingRuntime ? "about-worker" : undefined}>
        {!hasMissingRuntime && (
          <option value="{}">
            {def.agents.length > 0 ? `As defined: ${def.agents.join(", ")}` : "The first runtime installed"}
          </option>
        )}
        {installed.length > 0 && <optgroup label="Runtimes">{renderOptions("runtime", installed)}</optgroup>}
        {opened.agents.length > 0 && <optgroup label="Agents">{renderOptions("agent", opened.agents)}</optgroup>}
      </select>
      {hasMissingRuntime && (
        <p class="muted" id="about-worker">
          {missingMessage}, so every agent step runs on this one.
        </p>
      )}
    </div>
  );
}

function StepOutline({ def }: { def: DefinitionSummary }): VNode {
  const depths = computeDepths(def.steps.map(({ id, needs }) => [id, needs]));
  const stepsByDepth = Map.groupBy(def.steps, ({ id }) => depths.get(id));
  return (
    <ol class="outline" aria-label={def.workflow ? "Steps" : "Routes"}>
      {[...stepsByDepth].map(([depth, steps]) => (
        <li key={depth}>
          {depth !== 0 && <Icon name="chevron" />}
          {steps.map(({ id }) => (
            <span key={id} class="badge">
              {id}
            </span>
          ))}
        </li>
      ))}
    </ol>
  );
}

export function StartForm({ opened, def }: { opened: OpenedRepo; def: DefinitionSummary }): VNode {
  const [error, setError] = useState("");
  const [isPending, runAction] = useAsyncAction(setError);

  async function submitRun(form: FormData): Promise<void> {
    const params = def.params.map(({ name, type }) => {
      const value = form.get(`param.${name}`);
      return [name, type === "bool" ? value !== null : type === "int" ? Number(value) : value];
    });
    const worker = JSON.parse(String(form.get("worker") ?? "{}"));
    const body = { repo: opened.repo, def: def.name, params: Object.fromEntries(params), ...worker };
    navigateTo(getRunHref((await postJson<{ session: string }>("jobs/start", body)).session));
  }

  return (
    <form
      class="start-form"
      aria-label={`Start ${def.name}`}
      onSubmit={(event) => {
        event.preventDefault();
        const form = new FormData(event.currentTarget);
        runAction(() => submitRun(form));
      }}
    >
      <div>
        <h3>{def.name}</h3>
        <p class="muted">{def.description}</p>
      </div>
      <StepOutline def={def} />
      <div class="fields">
        {def.params.map((param) => (
          <ParamField key={param.name} param={param} />
        ))}
        <WorkerField opened={opened} def={def} />
      </div>
      {!opened.clean && !error && (
        <Notice tone="attention">This repository has uncommitted changes. Commit or stash them first.</Notice>
      )}
      <div role="alert">{error && <Notice tone="failed">{formatSentence(error)}</Notice>}</div>
      <div class="actions">
        <button type="submit" class="button primary" aria-disabled={isPending}>
          <Icon name="play" />
          Start run
        </button>
      </div>
    </form>
  );
}
