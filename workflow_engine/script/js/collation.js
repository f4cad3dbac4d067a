// English sort order, by the Unicode Collation Algorithm's three levels: letters, accents, case.

const { run } = require("run");

/** The characters whose place is known, in order. Han characters follow them. */
const ALPHABET =
  "\t\n\v\f\r _-‐‒–—,、;:!¡?¿.。·'‹›\"«»()[]{}《》「」【】§¶@*/\\&#%‰†‡•`^°©®←→↑↓+±÷×<=>¬|~−¤¢$£¥€" +
  "0123456789abcdefghijklmnopqrstuvwxyzþαβγδεζηθικλμνξοπρστυφχψωабвгдежзийклмнопрстуфхцчшщъыьэюя";
const ACCENTS =
  "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304\u0335";
const HAN = /[\u4e00-\u9fa5]/;
const IGNORED = /[\0-\x08\x0e-\x1f\x7f\u00ad\u200b-\u200f\ufe00-\ufe0f\ufeff]/g;
/** Characters that sort as an accented form of another, though Unicode does not split them so. */
// prettier-ignore
const ACCENTED = {
  ø: "o\u0338", ł: "l\u0335", đ: "d\u0335", Ø: "O\u0338", Ł: "L\u0335", Đ: "D\u0335",
  "‘": "'\u0304", "’": "'\u0335", "“": '"\u0304', "”": '"\u0335',
};

// A weight is one UTF-16 unit, so that the engine compares whole runs of them natively.
const weight = String.fromCharCode;
const RANKS = new Map([...ALPHABET].map((letter, index) => [letter, weight(index + 1)]));
const [LOWER, VARIANT, UPPER] = [1, 2, 3];
const NO_ACCENT = weight(1);
/** Goes before a character that has no known place. */
const UNKNOWN = "\uffff";
const MAX_KEYS = 100_000;

/** A string's weights at each level. */
function sortKey(text, numeric) {
  const key = { letters: "", accents: "", cases: "" };
  // Russian has й as a letter of its own, not as an и with an accent.
  const plain = text
    .replace(IGNORED, "")
    .normalize("NFD")
    .replace(/[иИ]\u0306/g, (letter) => letter.normalize("NFC"));
  for (const unit of numeric ? (plain.match(/\d+|./gsu) ?? []) : plain) {
    if (numeric && unit[0] >= "0" && unit[0] <= "9") addNumber(key, unit);
    else if (unit === "ß") for (const part of "s\u0335s") add(key, part, VARIANT);
    else for (const part of ACCENTED[unit] ?? unit) add(key, part);
  }
  return key;
}

function add(key, character, form) {
  const accent = ACCENTS.indexOf(character);
  if (accent >= 0) {
    key.accents += weight(accent + 2);
    return;
  }
  // Full-width punctuation, an ellipsis and the like sort with their plain forms.
  const plain = RANKS.has(character) ? character : character.normalize("NFKC");
  for (const part of plain) {
    const letter = part.toLowerCase();
    key.letters += RANKS.get(letter) ?? (HAN.test(letter) ? letter : guessedRank(letter));
    key.accents += NO_ACCENT;
    key.cases += form ?? (letter === part ? LOWER : UPPER) + (plain === character ? 0 : 1);
  }
}

/** Other symbols go before currencies and digits, and other letters before Han, by code point. */
function guessedRank(letter) {
  if (run.rules < 2) return UNKNOWN + letter;
  const follows = /\p{L}|\p{M}/u.test(letter) ? "я" : /\p{P}/u.test(letter) ? "•" : "−";
  const point = letter.codePointAt(0);
  return RANKS.get(follows) + weight(0xfffe, point >> 12, point & 0xfff);
}

/** A longer number is a greater one, so its length goes before its digits. */
function addNumber(key, digits) {
  const number = digits.replace(/^0+(?=.)/, "");
  key.letters += RANKS.get("0") + weight(number.length) + number;
  key.accents += NO_ACCENT;
  key.cases += LOWER;
}

// A sort compares each string many times.
const plainKeys = new Map();
const numericKeys = new Map();

function keyOf(text, numeric) {
  const keys = numeric ? numericKeys : plainKeys;
  if (keys.size >= MAX_KEYS) keys.clear();
  if (!keys.has(text)) keys.set(text, sortKey(text, numeric));
  return keys.get(text);
}

/** Throws if the first difference between two runs of letters rests on an unknown one. */
function checkKnown(left, right) {
  if (!left.includes(UNKNOWN) && !right.includes(UNKNOWN)) return;
  const [lefts, rights] = [left, right].map((letters) => letters.match(/\uffff?./gsu) ?? []);
  const at = lefts.findIndex((letter, index) => letter !== rights[index]);
  const unknown = rights[at] && [lefts[at], rights[at]].find((letter) => letter[0] === UNKNOWN);
  if (!unknown) return;
  const cause = `localeCompare() does not know where "${unknown.slice(1)}" sorts`;
  throw new RangeError(`${cause}; compare with < and > instead`);
}

/** The levels that each `sensitivity` compares. */
exports.LEVELS = {
  base: ["letters"],
  accent: ["letters", "accents"],
  case: ["letters", "cases"],
  variant: ["letters", "accents", "cases"],
};

exports.collate = (left, right, levels, numeric) => {
  const leftKey = keyOf(left, numeric);
  const rightKey = keyOf(right, numeric);
  checkKnown(leftKey.letters, rightKey.letters);
  for (const level of levels) {
    if (leftKey[level] !== rightKey[level]) return leftKey[level] < rightKey[level] ? -1 : 1;
  }
  return 0;
};
