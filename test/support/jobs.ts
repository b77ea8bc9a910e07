import { getProcessId } from "../../src/platform/identity.ts";
import { createTestLab } from "./lab.ts";

/** Creates a lab with one repo. `agents` maps shell agent names to a script, or to a function of the lab. */
export async function createLabWithAgents(agents, options = {}) {
  const lab = await createTestLab(options);
  await lab.createRepo("acme/app", options);
  for (const [name, script] of Object.entries(agents)) {
    await lab.subscribeAgent(name, typeof script === "function" ? await script(lab) : script);
  }
  return lab;
}

export async function enqueueAsk(lab, agent, message = "go", ...flags) {
  return (await lab.runGitmootJson("agent", "ask", agent, message, "--background", ...flags)).job_id;
}

export const showJob = (lab, id) => lab.runGitmootJson("job", "show", id);

export async function getJobStates(lab) {
  return Object.fromEntries(
    (await lab.listJobs()).map(({ id, state }) => [id.replace(/^local-\w+-\w+-\w+/, "P"), state]),
  );
}

export const isRunning = (pid) => getProcessId(Number(pid)) !== undefined;

export async function killAndWait(lab, pid) {
  process.kill(pid, "SIGKILL");
  await lab.waitUntil("the process to die", () => !isRunning(pid));
}
