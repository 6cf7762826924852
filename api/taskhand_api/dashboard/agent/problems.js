// Why an agent's file, or the taskhand.toml beside it, did not load.

import { h } from "../lib/dom.js";
import { notice } from "../lib/parts.js";

const isWarning = (problem) => /^.*?:\d+: warning: /.test(problem);
const fileOf = (problem) => problem.match(/([^/\\]*?):\d+: /)?.[1] ?? "";

/** A problem names a file and not an agent. So for one that some worker lacks, any of that worker's may be why. */
export function loadProblems(name, agent, workers) {
  const isOwn = (problem) => ["taskhand.toml", `${name}.md`, `${name}.py`].includes(fileOf(problem));
  const live = workers.filter(({ status }) => status === "alive");
  const of = (some, isWanted) => [...new Set(some.flatMap((worker) => worker.problems.filter(isWanted)))];
  const lacking = live.filter(({ agents, queues }) => !agents.includes(name) && (!agent || queues.includes(agent.queue)));
  const causes = of(lacking, (problem) => !isWarning(problem)).sort((a, b) => isOwn(b) - isOwn(a));
  const lines = (problems) => problems.map((problem) => h("code", problem));
  if (causes.length && !agent?.workers)
    return notice("bad", "No worker has loaded it. These files have errors", ...lines(causes));
  const own = of(live, isOwn);
  return own.length > 0 && notice("warn", "Its files have problems", ...lines(own));
}
