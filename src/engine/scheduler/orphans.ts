import { isProcessAlive } from "../../platform/identity.ts";
import type { Context } from "../context.ts";

/** Terminates the processes of cancelled jobs whose owner is dead, without starting any job. */
export async function terminateOrphanedProcesses(ctx: Context): Promise<void> {
  // Imported lazily, because commands that only read share a module with those that call this.
  const [{ adoptAttempts }, { releaseAttempt, runAttempt }] = await Promise.all([
    import("./claim.ts"),
    import("../attempt/attempt.ts"),
  ]);
  const claims = adoptAttempts(
    ctx,
    (owner) => !isProcessAlive(owner),
    (job) => job.state === "cancelled",
  );
  await Promise.all(
    claims.map(async (claim) => {
      if (claim.attempt.endedAt === null) await runAttempt(ctx, claim, AbortSignal.abort(), () => {});
      await releaseAttempt(ctx, claim);
    }),
  );
}
