// Hosts the reference engine on loopback: `PORT SLOTS`. A connection sends one start request as a
// line of JSON, and gets the run's result.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createRequire } from "node:module";
import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

// The packages are in the cache, and `import` does not look along NODE_PATH.
const require = createRequire(import.meta.url);
const { Context } = require("@deepseek-ai/cordis");
const { default: Subagents } = require("@deepseek-ai/dsh-subagent");
const { default: Engine } = require("@deepseek-ai/dsh-workflow-worker-thread");

const [port, slots] = process.argv.slice(2).map(Number);
const parent = { id: "benchmark" };

function provider(name, answer) {
  return {
    name,
    capabilities: {},
    start: async ({ prompt }) => ({
      id: randomUUID(),
      result: answer(prompt).then((output) => ({ output, stopReason: "completed" })),
      async dispose() {},
    }),
  };
}

const context = new Context();
await context.plugin(Subagents);
context.subagents.registerProvider(provider("echo", async (prompt) => prompt));
context.subagents.registerProvider(provider("sleeper", (prompt) => sleep(1000, prompt)));
// By default it runs at most 16 calls at once, and only one on a small machine.
await context.plugin(Engine, { maxConcurrentAgents: slots });

async function serve(socket) {
  const [line] = await once(createInterface({ input: socket }), "line");
  const run = context.workflowEngine.start({ ...JSON.parse(line), parent });
  socket.end(JSON.stringify(await run.result));
  await run.dispose();
}

createServer({ noDelay: true }, serve).listen(port, "127.0.0.1", () => console.log("host ready"));
