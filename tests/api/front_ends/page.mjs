// A page on AG-UI's own client, which verifies each event. It takes orders and reports as lines of JSON.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const report = (item) => process.stdout.write(`${JSON.stringify(item)}\n`);
console.warn = (...words) => report({ complaint: words.join(" ") });
console.error = () => {};

let agent;
createInterface({ input: process.stdin }).on("line", async (line) => {
  const { open, abort, add, state, parameters } = JSON.parse(line);
  if (open) return (agent = new HttpAgent(open));
  if (abort) return agent.abortRun();
  agent.addMessages(add);
  if (state) agent.setState(state);
  let error = null;
  try {
    await agent.runAgent(parameters, { onEvent: ({ event }) => void report({ event }) });
  } catch (thrown) {
    error = thrown.message;
  }
  report({ end: { error, messages: agent.messages, state: agent.state } });
});
