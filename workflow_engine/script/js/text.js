// Text on its way out of the script: bounded, and valid Unicode.

const { callPython } = require("bridge");
const { codePointAt, slice, toWellFormed } = require("builtins");

/** `text`, cut to `most` characters if need be, the last of them an ellipsis. */
function clip(text, most) {
  if (text.length <= most) return toWellFormed(text);
  let end = 0;
  let beforeLast = 0;
  for (let count = 0; count < most && end < text.length; count++) {
    beforeLast = end;
    end += codePointAt(text, end) > 0xffff ? 2 : 1;
  }
  return toWellFormed(end === text.length ? text : `${slice(text, 0, beforeLast)}…`);
}

/** A `clip` that allows `most` characters until it has passed `total`, and `least` from then on. */
function rationed({ most, total, least }) {
  return (text) => {
    const clipped = clip(text, total > 0 ? most : least);
    total -= clipped.length;
    return clipped;
  };
}

/** Whether `text` takes more than `bytes` in UTF-8. Counting is seldom needed. */
function exceeds(text, bytes) {
  if (text.length * 3 <= bytes) return false;
  return text.length > bytes || callPython("utf8_length", text) > bytes;
}

Object.assign(exports, { clip, rationed, exceeds });
