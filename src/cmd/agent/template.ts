import {
  addTemplate,
  getTemplate,
  getTemplateDefaults,
  listTemplateIds,
  type Template,
} from "../../agents/templates.ts";
import { describeError } from "../../platform/errors.ts";
import { defineCommand, defineCommandGroup, jsonFlag } from "../define.ts";
import { printFields, printJson, printLines, printTable, printWarning } from "../output.ts";

const templateIdArg = { type: "positional", description: "The template's id" } as const;

function serializeTemplate({ builtIn, ...template }: Template): object {
  return { ...template, ...getTemplateDefaults({ ...template, builtIn }), built_in: builtIn, installed: true };
}

export default defineCommandGroup("Prompts that give an agent its trade", {
  list: defineCommand({
    description: "List the built-in templates and yours",
    examples: ["gitmoot agent template list"],
    args: { json: jsonFlag },
    run({ json }, home) {
      const templates = listTemplateIds(home).flatMap((id) => {
        try {
          return getTemplate(home, id);
        } catch (error) {
          printWarning(`skipped: ${describeError(error)}`);
          return [];
        }
      });
      if (json) return printJson(templates.map(serializeTemplate));
      printTable(templates, [
        { header: "TEMPLATE", getCell: ({ id }) => id },
        { header: "FROM", getCell: ({ builtIn }) => (builtIn ? "built-in" : "user") },
        { header: "DESCRIPTION", getCell: ({ description }) => description },
      ]);
    },
  }),
  show: defineCommand({
    description: "Show a template and its text",
    examples: ["gitmoot agent template show planner"],
    args: { id: templateIdArg, json: jsonFlag },
    run(args, home) {
      const template = getTemplate(home, args.id);
      if (args.json) return printJson(serializeTemplate(template));
      const { id, name, description, mutation, content } = template;
      const { role, capabilities } = getTemplateDefaults(template);
      printFields({
        id,
        name,
        description,
        "default role": role,
        "default capabilities": capabilities.join(","),
        mutation,
        installed: "yes",
      });
      printLines("", content);
    },
  }),
  add: defineCommand({
    description: "Add a template, or replace one of the same id",
    examples: ["gitmoot agent template add security --file security.md"],
    args: {
      id: templateIdArg,
      file: { type: "string", required: true, description: "Markdown with YAML front matter" },
    },
    run: (args, home) => printLines(`added template ${addTemplate(home, args.id, args.file).id}`),
  }),
});
