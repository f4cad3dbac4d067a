// Replaces or removes every built-in through which a replay could see something new.

const { run } = require("run");

const { construct } = Reflect;
const { imul } = Math;
const SystemDate = Date;
const dateToString = Function.prototype.call.bind(Date.prototype.toString);

function RunDate(...values) {
  if (!new.target) return dateToString(new SystemDate(run.clock));
  return construct(SystemDate, values.length ? values : [run.clock], new.target);
}

// The generator is sfc32: 128 bits of state, and nothing but 32-bit arithmetic.
let a, b, c, counter;

function next() {
  const result = (a + b + counter++) | 0;
  a = b ^ (b >>> 9);
  b = imul(c, 9);
  c = (((c << 21) | (c >>> 11)) + result) | 0;
  return result >>> 0;
}

/** Seeds Math.random with an integer of up to 53 bits. */
exports.seed = (seed) => {
  a = seed | 0;
  b = (seed / 0x1_0000_0000) | 0;
  c = 0;
  counter = 1;
  for (let round = 0; round < 12; round++) next();
};

exports.install = () => {
  Object.defineProperties(RunDate, Object.getOwnPropertyDescriptors(SystemDate));
  RunDate.now = () => run.clock;
  SystemDate.prototype.constructor = globalThis.Date = RunDate;
  Math.random = () => ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;

  // These show real time, or when the garbage collector ran.
  delete globalThis.performance;
  delete globalThis.WeakRef;
  delete globalThis.FinalizationRegistry;
};
