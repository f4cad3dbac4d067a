// Hooks report misuse by rejecting, which goes unseen if the script drops the promise.

const { Promise, apply, defineProperty } = require("builtins");
const { describe } = require("errors");
const { checkMemory } = require("run");
const { clip } = require("text");

const unseen = { __proto__: null };
let refusals = 0;

function refuse(error) {
  const id = ++refusals;
  unseen[id] = error;
  const promise = new Promise((_, reject) => reject(error));
  // `await`, `then` and the combinators all begin by reading a promise's constructor.
  return defineProperty(promise, "constructor", {
    __proto__: null,
    get() {
      delete unseen[id];
      return Promise;
    },
  });
}

/** A hook that rejects wherever `start` would throw. */
exports.rejecting =
  (start) =>
  (...values) => {
    try {
      return apply(start, undefined, values);
    } catch (error) {
      checkMemory(error);
      return refuse(error);
    }
  };

/** Tells of the first refusal that the script has not looked at, if there is one. */
exports.unseenRefusal = () => {
  for (const id in unseen) {
    return `a call was refused, and nothing awaited it: ${clip(describe(unseen[id]), 2000)}`;
  }
};
