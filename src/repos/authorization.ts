import type { ForgeContext } from "../forge/forge.ts";

/** Whether `allowed_users` contains `login`. True if `allowed_users` is not set. */
export function isAllowedUser(ctx: ForgeContext, login: string): boolean {
  const allowedUsers = ctx.config().daemon.allowed_users;
  return allowedUsers?.some((name) => name.trim().replace(/^@/, "").toLowerCase() === login.toLowerCase()) ?? true;
}

/** Whether `login` may issue commands. Only such users' comments are included in an agent's prompt. */
export async function canIssueCommands(ctx: ForgeContext, repo: string, login: string): Promise<boolean> {
  return isAllowedUser(ctx, login) && (await ctx.forge.hasWriteAccess(repo, login));
}
