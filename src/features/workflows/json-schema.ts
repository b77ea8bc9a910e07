// The JSON Schema of a definition, for editors.
import * as z from "zod/mini";
import { definitionSchema } from "./schema.ts";
import { editorHints, type JsonSchemaKeywords } from "./yaml-schemas.ts";

function convertSchema(schema: z.ZodMiniType): JsonSchemaKeywords {
  return z.toJSONSchema(schema, {
    target: "draft-07",
    io: "input",
    // `override` replaces each `z.map`, which zod cannot convert.
    unrepresentable: "any",
    override({ zodSchema, jsonSchema }) {
      const { createEquivalent, keywords } = editorHints.get(zodSchema) ?? {};
      if (createEquivalent) {
        for (const keyword of Object.keys(jsonSchema)) delete jsonSchema[keyword];
        const { $schema, ...equivalent } = convertSchema(createEquivalent());
        Object.assign(jsonSchema, equivalent);
      }
      Object.assign(jsonSchema, keywords);
    },
  });
}

export function generateJsonSchema(): JsonSchemaKeywords {
  return convertSchema(definitionSchema);
}
