// The rules of options.js, applied to a literal option before anything runs.

const { fatalOf } = require("errors");
const { ruleFor } = require("options");

/** The fault as JSON text, or "null". A question has no `value` if the script computes it. */
exports.optionFault = (question) => {
  const { hook, key, value, limits } = JSON.parse(question);
  try {
    const rule = ruleFor(hook, key, { limits, lenient: false });
    if (value !== undefined) rule(value);
    return "null";
  } catch (error) {
    if (!fatalOf(error)) throw error;
    return JSON.stringify(fatalOf(error));
  }
};
