// QuickJS has no Intl, and its locale methods give wrong answers without a word.
// These give V8's answers for the common English forms, and throw for the rest.

const { LEVELS, collate } = require("collation");

const MONTHS =
  "January February March April May June July August September October November December".split(
    " ",
  );
const WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const DIGITS = Array.from({ length: 21 }, (_, count) => count);
const DATE_OPTIONS = {
  timeZone: ["UTC"],
  weekday: ["long", "short"],
  year: ["numeric"],
  month: ["numeric", "2-digit", "long", "short"],
  day: ["numeric", "2-digit"],
};

function unsupported(method, what) {
  return new RangeError(`${method}() does not support ${what} in a workflow script`);
}

/** `options`, once the locale is English and each option has a value that `allowed` lists. */
function checked(method, locales, options = {}, allowed) {
  const [locale = "en"] = [locales].flat();
  if (!/^en(-US)?$/i.test(locale)) throw unsupported(method, `the locale "${locale}", only en-US,`);
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined || (Object.hasOwn(allowed, name) && allowed[name].includes(value)))
      continue;
    throw unsupported(method, `${name}: ${JSON.stringify(value)}`);
  }
  return options;
}

function compareStrings(other, locales, options) {
  if (locales === undefined && options === undefined) {
    return collate(`${this}`, `${other}`, LEVELS.variant, false);
  }
  const allowed = { numeric: [true, false], sensitivity: Object.keys(LEVELS) };
  const { numeric = false, sensitivity = "variant" } = checked(
    "localeCompare",
    locales,
    options,
    allowed,
  );
  return collate(`${this}`, `${other}`, LEVELS[sensitivity], numeric);
}

function formatNumber(locales, given) {
  const options = checked("toLocaleString", locales, given, {
    style: ["decimal", "percent", "currency"],
    currency: ["USD"],
    useGrouping: [true, false],
    minimumFractionDigits: DIGITS,
    maximumFractionDigits: DIGITS,
  });
  const { style = "decimal", useGrouping = true } = options;
  if (style === "currency" && !options.currency)
    throw new TypeError("style currency needs a currency");
  const value = this.valueOf();
  const negative = value < 0 || Object.is(value, -0);
  const size = negative ? -value : value;

  let digits = size === Infinity ? "∞" : "NaN";
  if (size < Infinity) {
    const [whole, fraction] = round(
      size,
      style === "percent" ? 2 : 0,
      fractionDigits(style, options),
    );
    digits = useGrouping ? whole.replace(/\B(?=(\d{3})+$)/g, ",") : whole;
    if (fraction) digits += `.${fraction}`;
  }
  const [prefix, suffix] = { decimal: ["", ""], percent: ["", "%"], currency: ["$", ""] }[style];
  return (negative ? "-" : "") + prefix + digits + suffix;
}

function fractionDigits(style, { minimumFractionDigits: least, maximumFractionDigits: most }) {
  const usual = { decimal: [0, 3], percent: [0, 0], currency: [2, 2] }[style];
  least ??= Math.min(usual[0], most ?? Infinity);
  most ??= Math.max(usual[1], least);
  if (least > most) throw new RangeError("maximumFractionDigits is below minimumFractionDigits");
  return { least, most };
}

/** Rounds the number as it prints, not as it is stored: 1.005 goes up, as it does in V8. */
function round(size, shift, { least, most }) {
  const [, whole, fraction = "", exponent = 0] = /^(\d+)(?:\.(\d+))?(?:e(.+))?$/.exec(size);
  const places = Number(exponent) - fraction.length + shift + most;
  const scale = 10n ** BigInt(Math.abs(places));
  const exact = BigInt(whole + fraction);
  const rounded = places >= 0 ? exact * scale : (exact + scale / 2n) / scale;
  const digits = `${rounded}`.padStart(most + 1, "0");
  const point = digits.length - most;
  return [digits.slice(0, point), digits.slice(point).replace(/0+$/, "").padEnd(least, "0")];
}

const twoDigits = (number) => `${number}`.padStart(2, "0");

function dateText(date, { weekday, year, month, day }) {
  if (!(weekday || year || month || day)) year = month = day = "numeric";
  const inWords = month === "long" || month === "short";
  if (!month || (!day && (weekday || !inWords))) {
    throw unsupported("toLocaleDateString", "this choice of fields");
  }
  const word = (name, width) => (width === "short" ? name.slice(0, 3) : name);
  const number = (value, width) => (width === "2-digit" ? twoDigits(value) : value);
  const dayText = day && number(date.getUTCDate(), day);
  const yearText = year && date.getUTCFullYear();
  const join = (separator, ...parts) => parts.filter(Boolean).join(separator);
  const text = inWords
    ? join(" ", word(MONTHS[date.getUTCMonth()], month), join(", ", dayText, yearText))
    : join("/", number(date.getUTCMonth() + 1, month), dayText, yearText);
  return join(", ", weekday && word(WEEKDAYS[date.getUTCDay()], weekday), text);
}

function timeText(date) {
  const hours = date.getUTCHours();
  const rest = `${twoDigits(date.getUTCMinutes())}:${twoDigits(date.getUTCSeconds())}`;
  return `${hours % 12 || 12}:${rest} ${hours < 12 ? "AM" : "PM"}`;
}

function defineDateMethod(method, allowed, format) {
  Date.prototype[method] = function (locales, given) {
    const options = checked(method, locales, given, allowed);
    if (Number.isNaN(this.getTime())) return "Invalid Date";
    if (this.getUTCFullYear() < 1) throw unsupported(method, "years before 1");
    return format(this, options);
  };
}

/** A class of `Intl`, which a script may call with or without `new`. */
function intlClass(name, method, apply) {
  return function (locales, options) {
    return { [method]: (...values) => apply(locales, options, ...values), [Symbol.toStringTag]: name };
  };
}

exports.Intl = {
  Collator: intlClass("Intl.Collator", "compare", (locales, options, left, right) =>
    compareStrings.call(left, right, locales, options),
  ),
  NumberFormat: intlClass("Intl.NumberFormat", "format", (locales, options, value) =>
    formatNumber.call(typeof value === "bigint" ? value : Number(value), locales, options),
  ),
  DateTimeFormat: intlClass("Intl.DateTimeFormat", "format", (locales, options, date = Date.now()) =>
    new Date(date).toLocaleDateString(locales, options),
  ),
};

exports.install = () => {
  const { timeZone } = DATE_OPTIONS;
  String.prototype.localeCompare = compareStrings;
  Number.prototype.toLocaleString = formatNumber;
  Object.defineProperty(BigInt.prototype, "toLocaleString", {
    value: formatNumber,
    writable: true,
  });
  defineDateMethod("toLocaleDateString", DATE_OPTIONS, dateText);
  defineDateMethod("toLocaleTimeString", { timeZone }, timeText);
  defineDateMethod(
    "toLocaleString",
    { timeZone },
    (date) => `${dateText(date, {})}, ${timeText(date)}`,
  );
};
