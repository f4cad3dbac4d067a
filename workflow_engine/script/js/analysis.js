// The rules of options.js, applied to a literal option before anything runs.

const { fatalOf } = require("errors");
const { readOption, ruleFor } = require("options");

/**
 * The fault as JSON text, or "null". A question has no `value` if the script computes it.
 * A fault has `isIgnored` if the call would go on without the option.
 */
exports.optionFault = (question) => {
  const { hook, key, value, limits, relaxed } = JSON.parse(question);
  const scope = { limits, relaxed };
  let fault = null;
  try {
    const warn = (message) => (fault = { code: "UNSUPPORTED_OPTION", message, isIgnored: true });
    if (value === undefined) ruleFor(hook, key, scope);
    else readOption(hook, key, value, scope, warn);
  } catch (error) {
    if (!fatalOf(error)) throw error;
    fault = { ...fatalOf(error), isIgnored: relaxed && value === undefined };
  }
  return JSON.stringify(fault);
};
