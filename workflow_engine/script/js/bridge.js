// Calls to Python that carry a script's own text, which only JSON keeps intact.

const { parse, stringify } = require("builtins");

/** Calls a Python function that `through_json` wraps. Each of `values` is a primitive. */
exports.callPython = (name, ...values) => {
  let list = "";
  for (let i = 0; i < values.length; i++) list += (i ? "," : "") + stringify(values[i]);
  return parse(python[name](`[${list}]`));
};
