// Reads who has edited a comment. The REST API names only the author, whoever wrote the current text.
import { isRefusal } from "../errors.ts";
import { sendGraphqlRequest } from "./client.ts";
import type { GitHubContext } from "./context.ts";

/** `Comment.editor` would name one editor only, who may have kept another's text. */
const EDIT_HISTORY_QUERY = `query($id: ID!) { node(id: $id) { ... on Comment {
  userContentEdits(first: 100) { totalCount nodes { editor { __typename login } } } } } }`;

interface EditHistory {
  totalCount: number;
  nodes: ({ editor: { __typename: string; login: string } | null } | null)[];
}

export async function listCommentEditors(ctx: GitHubContext, nodeId: string): Promise<string[] | undefined> {
  const response = await sendGraphqlRequest<{ node: { userContentEdits: EditHistory | null } | null }>(
    ctx,
    EDIT_HISTORY_QUERY,
    { id: nodeId },
  ).catch((error) => (isRefusal(error, 403, 404, 422) ? undefined : Promise.reject(error)));
  const history = response?.node?.userContentEdits;
  const editors = history?.nodes.flatMap((edit) => edit?.editor ?? []);
  if (editors?.length !== history?.totalCount) return undefined;
  // GraphQL omits the suffix that tells an app from a user of the same name.
  return editors?.map(({ __typename, login }) => (__typename === "Bot" ? `${login}[bot]` : login));
}
