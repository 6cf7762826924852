// Why files of the config folder did not load: any of them, or an agent's and the taskhand.toml beside it.

import { each } from "../lib/dom.js";
import { notice } from "../lib/parts.js";

export const alive = (workers) => workers.filter((worker) => worker.status === "alive");

const isWarning = (problem) => /^.*?:\d+: warning: /.test(problem);
const fileOf = (problem) => problem.match(/([^/\\]*?):\d+: /)?.[1] ?? "";
const problemsOf = (workers) => [...new Set(alive(workers).flatMap((worker) => worker.problems))];
const report = (tone, title, problems) => problems.length > 0 && notice(tone, title, ...each("code", problems));

export const configProblems = (workers) => report("warn", "The config folder has problems", problemsOf(workers));

/** A problem names a file and not an agent. So for one that some worker lacks, any of that worker's may be why. */
export function loadProblems(name, agent, workers) {
  const isOwn = (problem) => ["taskhand.toml", `${name}.md`, `${name}.py`].includes(fileOf(problem));
  const lacking = workers.filter(({ agents, queues }) => !agents.includes(name) && (!agent || queues.includes(agent.queue)));
  const causes = problemsOf(lacking).filter((problem) => !isWarning(problem));
  if (causes.length && !agent?.workers)
    return report("bad", "No worker has loaded it. These files have errors", causes.sort((a, b) => isOwn(b) - isOwn(a)));
  return report("warn", "Its files have problems", problemsOf(workers).filter(isOwn));
}
