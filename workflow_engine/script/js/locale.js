// QuickJS has no Intl, and its locale methods give wrong answers without a word.
// These ask ICU, through child/locales.py.

const { callPython } = require("bridge");
const { stringify } = require("builtins");

const MAX_KEYS = 100_000;

/** Returns a function that gives a value's text in one kind of format. */
function formatter(kind, locales, options = {}) {
  const [tag = "en-US"] = [locales].flat();
  const chosen = stringify({ ...options });
  return (value) => {
    const { text, error } = callPython("localize", kind, `${tag}`, chosen, value);
    if (error) throw new RangeError(error);
    return text;
  };
}

function numberFormatter(kind, locales, options) {
  const format = formatter(kind, locales, options);
  return (value) => {
    if (typeof value === "bigint") return format(`${value}n`);
    return format(Object.is(+value, -0) ? "-0" : `${+value}`);
  };
}

function dateFormatter(kind, locales, options) {
  const format = formatter(kind, locales, options);
  return (date = Date.now()) => (Number.isFinite(+date) ? format(+date) : "Invalid Date");
}

// A sort compares each string many times, so its keys are kept, by locale and options.
const sortKeys = new Map();

function comparer(locales, options) {
  const format = formatter("sortKey", locales, options);
  const id = stringify([locales, options]);
  if (!sortKeys.has(id)) sortKeys.set(id, new Map());
  const keys = sortKeys.get(id);
  function keyOf(text) {
    if (keys.size >= MAX_KEYS) keys.clear();
    if (!keys.has(text)) keys.set(text, format(text));
    return keys.get(text);
  }
  return (left, right) => {
    const leftKey = keyOf(`${left}`);
    const rightKey = keyOf(`${right}`);
    return leftKey < rightKey ? -1 : +(leftKey > rightKey);
  };
}

/** A class of `Intl`, which a script may call with or without `new`. */
function intlClass(method, make) {
  return function (locales, options) {
    return { [method]: make(locales, options) };
  };
}

exports.Intl = {
  Collator: intlClass("compare", comparer),
  NumberFormat: intlClass("format", numberFormatter.bind(null, "number")),
  PluralRules: intlClass("select", numberFormatter.bind(null, "plural")),
  DateTimeFormat: intlClass("format", dateFormatter.bind(null, "any")),
};

function define(type, name, value) {
  Object.defineProperty(type.prototype, name, { value, writable: true, configurable: true });
}

exports.install = () => {
  const compareInEnglish = comparer();
  define(String, "localeCompare", function (other, locales, options) {
    return (locales || options ? comparer(locales, options) : compareInEnglish)(this, other);
  });
  for (const type of [Number, BigInt]) {
    define(type, "toLocaleString", function (locales, options) {
      return numberFormatter("number", locales, options)(this.valueOf());
    });
  }
  const kinds = { toLocaleDateString: "date", toLocaleTimeString: "time", toLocaleString: "both" };
  for (const [name, kind] of Object.entries(kinds)) {
    define(Date, name, function (locales, options) {
      return dateFormatter(kind, locales, options)(this);
    });
  }
};
