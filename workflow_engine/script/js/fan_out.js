// parallel() and pipeline().

const { Promise, isArray } = require("builtins");
const { describe, fatalOf, invalidArgument, kindOf, overLimit, workflowError } = require("errors");
const { checkMemory, run, send } = require("run");
const { rationed } = require("text");

const clipReason = rationed({ most: 2000, total: 1_000_000, least: 60 });
/** The faults that cost a saved script only one item, as in Claude Code. */
const MISUSE = { __proto__: null, INVALID_ARGUMENT: true, UNSUPPORTED_SCHEMA: true };
let dropped = 0;
let skipped = 0;

function parallel(scope, given) {
  const thunks = itemsOf("parallel", "functions", given);
  for (let index = 0; index < thunks.length; index++) {
    if (typeof thunks[index] === "function") continue;
    const cause = `parallel() item ${index} is ${kindOf(thunks[index])}, not a function`;
    throw invalidArgument(`${cause}; write () => agent(…)`);
  }
  return gather(scope, "parallel", thunks, (thunk) => thunk());
}

function pipeline(scope, given, stages) {
  const items = itemsOf("pipeline", "items", given);
  if (stages.length === 0 && !scope.relaxed) {
    throw invalidArgument("pipeline() requires at least one stage function");
  }
  for (let index = 0; index < stages.length; index++) {
    if (typeof stages[index] === "function") continue;
    throw invalidArgument(`pipeline() stage ${index} is ${kindOf(stages[index])}, not a function`);
  }
  return gather(scope, "pipeline", items, async (item, index) => {
    let value = scope.relaxed ? await item : item;
    for (let next = 0; next < stages.length; next++) {
      if (value === null && scope.relaxed) return skip();
      const stage = stages[next];
      value = await stage(value, item, index);
    }
    return value;
  });
}

/** Reports an item that leaves a pipeline early. Past the limit, such items go uncounted. */
function skip() {
  if (++skipped <= run.limits.max_narration_events) send("Skipped", {});
  return null;
}

/** A copy of `given`, so that the script's later changes to it have no effect. */
function itemsOf(hook, noun, given) {
  if (!isArray(given)) {
    throw invalidArgument(`${hook}() requires an array of ${noun}, but got ${kindOf(given)}`);
  }
  const { length } = given;
  if (length > run.limits.max_items_per_call) {
    const cause = `${hook}() got ${length} items, over the limit of ${run.limits.max_items_per_call}`;
    const fix = `pass --max-total-agents ${length} or more, or raise limits.max_items_per_call if it is set`;
    throw workflowError("ITEM_CAP", `${cause}; ${fix}`);
  }
  const items = [];
  for (let index = 0; index < length; index++) items[index] = given[index];
  return items;
}

/** Starts `work` on every item, and rejects at the first fatal error. */
function gather(scope, hook, items, work) {
  return new Promise((resolve, reject) => {
    const results = [];
    let left = items.length;

    async function settle(index) {
      try {
        results[index] = await work(items[index], index);
      } catch (thrown) {
        // The throw may be a full stack, which leaves no room to report it from here.
        await null;
        const code = fatalOf(thrown)?.code;
        const fatal = code && !(scope.relaxed && MISUSE[code]) ? thrown : drop(hook, index, thrown);
        if (fatal) return reject(fatal);
      }
      if (--left === 0) resolve(results);
    }

    if (left === 0) resolve(results);
    for (let index = 0; index < items.length; index++) {
      results[index] = null;
      settle(index).catch(reject); // With a full stack, even its `catch` block can throw.
    }
  });
}

/** Reports an item lost to a throw. Returns an error instead once there have been too many. */
function drop(hook, index, thrown) {
  checkMemory(thrown);
  const reason = `${hook}() item ${index}: ${describe(thrown)}`;
  if (++dropped > run.limits.max_narration_events) {
    const what = `${reason}; the script has dropped more items than the limit`;
    return overLimit("RESOURCE_LIMIT", what, "max_narration_events", run.limits);
  }
  send("Dropped", { reason: clipReason(reason) });
}

Object.assign(exports, { parallel, pipeline });
