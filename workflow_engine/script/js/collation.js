// English sort order, by the Unicode Collation Algorithm's three levels: letters, accents, case.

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

const RANKS = new Map([...ALPHABET].map((letter, index) => [letter, index + 1]));
const UNKNOWN = 0x20_0000;
const [LOWER, VARIANT, UPPER] = [1, 2, 3];
const MOST_KEYS = 4096;

/** A string's weights at each level. A character with no known place has one above UNKNOWN. */
function sortKey(text, numeric) {
  const key = { letters: [], accents: [], cases: [] };
  const plain = text.replace(IGNORED, "").normalize("NFD");
  // Russian has й as a letter of its own, not as an и with an accent.
  for (const [unit] of plain.matchAll(numeric ? /\d+|[иИ]\u0306|./gsu : /[иИ]\u0306|./gsu)) {
    if (numeric && /\d/.test(unit)) addNumber(key, unit);
    else if (unit === "ß") add(add(add(key, "s", VARIANT), "\u0335"), "s", VARIANT);
    else for (const character of ACCENTED[unit] ?? compose(unit)) add(key, character);
  }
  return key;
}

const compose = (unit) => (unit.length > 1 ? unit.normalize("NFC") : unit);

function add(key, character, form) {
  const accent = ACCENTS.indexOf(character);
  if (accent >= 0) {
    key.accents.push(accent + 2);
    return key;
  }
  // Full-width punctuation, an ellipsis and the like sort with their plain forms.
  const plain = RANKS.has(character) ? character : character.normalize("NFKC");
  for (const part of plain) {
    const letter = part.toLowerCase();
    const code = letter.codePointAt(0);
    key.letters.push(RANKS.get(letter) ?? (HAN.test(letter) ? code : UNKNOWN + code));
    key.accents.push(1);
    key.cases.push(form ?? (letter === part ? LOWER : UPPER) + (plain === character ? 0 : 1));
  }
  return key;
}

/** A longer number is a greater one, so its length goes before its digits. */
function addNumber(key, digits) {
  const number = digits.replace(/^0+(?=.)/, "");
  key.letters.push(RANKS.get("0"), number.length, ...[...number].map(Number));
  key.accents.push(1);
  key.cases.push(LOWER);
}

// A sort compares each string many times.
const cachedKeys = new Map();

function keyOf(text, numeric) {
  const name = `${+numeric}${text}`;
  if (!cachedKeys.has(name)) {
    if (cachedKeys.size >= MOST_KEYS) cachedKeys.clear();
    cachedKeys.set(name, sortKey(text, numeric));
  }
  return cachedKeys.get(name);
}

function compareWeights(left, right) {
  const shared = Math.min(left.length, right.length);
  for (let index = 0; index < shared; index++) {
    if (left[index] === right[index]) continue;
    const greater = Math.max(left[index], right[index]);
    if (greater >= UNKNOWN) throw cannotOrder(greater - UNKNOWN);
    return left[index] < right[index] ? -1 : 1;
  }
  return Math.sign(left.length - right.length);
}

function cannotOrder(code) {
  const cause = `localeCompare() does not know where "${String.fromCodePoint(code)}" sorts`;
  return new RangeError(`${cause}; compare with < and > instead`);
}

/** The levels that each `sensitivity` compares. */
exports.LEVELS = {
  base: ["letters"],
  accent: ["letters", "accents"],
  case: ["letters", "cases"],
  variant: ["letters", "accents", "cases"],
};

exports.collate = (left, right, levels, numeric) => {
  const [leftKey, rightKey] = [keyOf(left, numeric), keyOf(right, numeric)];
  for (const level of levels) {
    const order = compareWeights(leftKey[level], rightKey[level]);
    if (order) return order;
  }
  return 0;
};
