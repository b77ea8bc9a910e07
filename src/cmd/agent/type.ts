import { listInstances, removeExpiredInstances } from "../../agents/instances.ts";
import { validateAgentName } from "../../agents/registry.ts";
import { describeAgentType, resolveTemplateFields } from "../../agents/route.ts";
import { resolveRuntimeByName } from "../../agents/subscribe.ts";
import { getTemplate } from "../../agents/templates.ts";
import { notifyDaemon } from "../../app/daemon-client.ts";
import { findConfigEntry, loadConfig } from "../../config/load.ts";
import { openStore } from "../../db/store.ts";
import { formatDuration, parseDurationFlag } from "../../platform/duration.ts";
import { createUsageError } from "../../platform/errors.ts";
import { parseIntegerFlag } from "../args.ts";
import { defineCommand, defineCommandGroup, jsonFlag } from "../define.ts";
import { profileFlags } from "../flags.ts";
import { printJson, printLines, printTable } from "../output.ts";
import { problemColumn } from "./show.ts";

const setTypeCommand = defineCommand({
  description: "Define or change a type in config.toml",
  examples: ["gitmoot agent type set planner --runtime codex --template planner --max-background 3"],
  args: {
    type: { type: "positional", description: "The type's name" },
    ...profileFlags,
    "max-background": { type: "string", valueHint: "n", description: "Instances that work at once (1)" },
    "idle-timeout": {
      type: "string",
      valueHint: "duration",
      description: "When agent gc may remove an instance (20m)",
    },
    "job-timeout": { type: "string", valueHint: "duration", description: "The limit for each of its jobs" },
  },
  async run(args, home) {
    validateAgentName(args.type);
    const { config } = loadConfig(home);
    const [name, existingType] = findConfigEntry(config.agents, args.type) ?? [args.type];
    const runtime = resolveRuntimeByName(args.runtime ?? existingType?.runtime, config).name;
    if (runtime === "shell")
      throw createUsageError(
        `agent type ${name} cannot use runtime shell: it requires an agent CLI`,
        "for a shell command, use gitmoot agent subscribe",
      );
    const template = args.template ? getTemplate(home, args.template) : undefined;
    for (const capability of args.capability) resolveTemplateFields(template, capability);
    for (const flag of ["idle-timeout", "job-timeout"] as const)
      if (args[flag] !== undefined) parseDurationFlag(flag, args[flag]);
    const { editConfig } = await import("../../config/edit.ts");
    await editConfig(home, "agents", name, {
      runtime,
      template: template?.id,
      model: args.model,
      effort: args.effort,
      role: args.role,
      capabilities: args.capability.length > 0 ? args.capability : undefined,
      autonomy_policy: args.policy,
      max_background: args["max-background"] && parseIntegerFlag("max-background", args["max-background"], 1, 256),
      idle_timeout: args["idle-timeout"],
      job_timeout: args["job-timeout"],
    });
    printLines(`configured agent type ${name}`);
    await notifyDaemon(home);
  },
});

const listTypesCommand = defineCommand({
  description: "List the types and their instances",
  examples: ["gitmoot agent type list"],
  args: { json: jsonFlag },
  run({ json }, home) {
    const store = openStore(home);
    const types = Object.entries(loadConfig(home).config.agents).map(([name, type]) => {
      const { runtime, role, capabilities, template = null, problem } = describeAgentType(store, name, type);
      const instances = listInstances(store, name).map(({ name, busy }) => ({ name, busy }));
      const limits = { max_background: type.max_background, idle_timeout: formatDuration(type.idle_timeout) };
      return {
        name,
        runtime,
        template,
        role,
        capabilities,
        model: type.model ?? null,
        policy: type.autonomy_policy,
        ...limits,
        instances,
        problem,
      };
    });
    if (json) return printJson(types);
    printTable(
      types,
      [
        { header: "TYPE", getCell: ({ name }) => name },
        { header: "RUNTIME", getCell: ({ runtime }) => runtime },
        { header: "TEMPLATE", getCell: ({ template }) => template ?? "" },
        { header: "MAX", getCell: ({ max_background }) => String(max_background) },
        { header: "IDLE", getCell: ({ idle_timeout }) => idle_timeout },
        { header: "INSTANCES", getCell: ({ instances }) => instances.map(({ name }) => name).join(",") },
        problemColumn,
      ],
      "No agent types. Add one with gitmoot agent type set.",
    );
  },
});

export const agentTypeCommandGroup = defineCommandGroup(
  "Types, whose background jobs run side by side on managed instances",
  { set: setTypeCommand, list: listTypesCommand },
);

export const agentGcCommand = defineCommand({
  description: "Remove managed instances that have been idle past their type's timeout",
  examples: ["gitmoot agent gc"],
  args: { json: jsonFlag },
  run({ json }, home) {
    const removed = removeExpiredInstances(openStore(home), loadConfig(home).config);
    if (json) printJson({ removed });
    else printLines(`removed ${removed} expired agent instances`);
  },
});
