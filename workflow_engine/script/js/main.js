// The entry: sets up the globals, then takes a run's inputs one at a time.

const { parse } = require("builtins");
const { budget, callEnded, resolveConflict } = require("calls");
const { structuredClone } = require("clone");
const { console } = require("console");
const determinism = require("determinism");
const { atMaximum } = require("errors");
const locale = require("locale");
const { unseenRefusal } = require("refusals");
const { end, endWithThrow, run, takeOutbox } = require("run");
const { clearTimeout, queueMicrotask, setTimeout, timerFired } = require("timers");
const { URL, URLSearchParams } = require("url");
const { compile, hooksOf, newScope, resultJson } = require("workflows");

const PARKED =
  "the script is waiting on a promise that nothing can settle: no call is open and no timer is set";

const scope = newScope(0, null);

determinism.install();
locale.install();
Object.assign(globalThis, hooksOf(scope), {
  args: undefined,
  budget,
  setTimeout,
  clearTimeout,
  queueMicrotask,
  console,
  structuredClone,
  URL,
  URLSearchParams,
  Intl: locale.Intl,
});

async function begin(input) {
  run.begin = { __proto__: null, ...input };
  run.limits = scope.limits = input.limits;
  for (const setting of input.limitsAtMaximum ?? []) atMaximum[setting] = true;
  run.rules = scope.rules = input.rules ?? 1;
  determinism.seed(input.seed);
  python.set_limits(input.limits.sync_timeout_ms, input.limits.script_memory_bytes);
  if (run.rules < 2) {
    delete globalThis.ask;
    delete globalThis.Intl;
  }
  try {
    if (input.args !== null) globalThis.args = parse(input.args);
    if (input.merge) await resolveConflict(scope, input.merge);
    const script = compile(input.source, scope, "")();
    // Writing out a large result is the engine's work, so it does not use up the script's time.
    const value = resultJson(await script(), "the script's result", scope, python.renew_time);
    end("Returned", { value, warning: unseenRefusal() });
  } catch (thrown) {
    endWithThrow(thrown);
  }
}

/** Goes through the motions of `begin`, and leaves no trace. */
exports.warmUp = () => {
  compile({ body: "return {}", name: "", isSaved: false }, scope, "")()();
  resultJson({}, "", { limits: { max_value_depth: 1, max_value_bytes: 100 } });
};

function limitsChanged(input) {
  run.begin.budget = input.budget;
  run.limits.max_total_agents = input.maxTotalAgents;
}

const HANDLERS = {
  Begin: begin,
  CallInput: callEnded,
  TimerInput: timerFired,
  LimitsInput: limitsChanged,
};

/** Hands the script one input. Python then runs the jobs that this queues. */
exports.receive = (line, index) => {
  const input = { __proto__: null, ...parse(line) };
  run.clock = input.clock;
  run.input = index;
  HANDLERS[input.type](input);
};

/** The outputs since the last input, a line each. To be called once no job is left. */
exports.collect = () => {
  if (!run.ended && run.awaited === 0) {
    const refusal = unseenRefusal();
    end("Threw", { error: refusal ? `${PARKED}; ${refusal}` : PARKED });
  }
  return takeOutbox();
};
