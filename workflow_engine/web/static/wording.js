// Counts, times and values in words.

const MAX_TEXT_LENGTH = 200_000;

const numbers = new Intl.NumberFormat("en");
const BRIEF = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit", timeZoneName: "short" };
const briefMoments = new Intl.DateTimeFormat(undefined, BRIEF);
const moments = new Intl.DateTimeFormat(undefined, { ...BRIEF, year: "numeric", second: "2-digit" });

export const number = (value) => numbers.format(value);

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const moment = (ms) => moments.format(ms);

/** For a crowded table: no seconds, and no year unless it is another. */
export const briefMoment = (ms) =>
  new Date(ms).getFullYear() === new Date().getFullYear() ? briefMoments.format(ms) : moment(ms);

/** The server marks commands with backticks. */
export const plain = (text) => text.replace(/`([^`]*)`/g, "“$1”");

export function duration(ms) {
  if (ms < 1000) return `${Math.max(Math.round(ms), 0)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 60) return `${minutes} min ${Math.floor(ms / 1000) % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export const took = ({ startedAt, endedAt }) => duration((endedAt ?? Date.now()) - startedAt);

export function tokens(usage) {
  const total = usage ? usage.inputTokens + usage.outputTokens : 0;
  return total ? number(total) : "–";
}

export const inAndOut = (usage) =>
  `${number(usage.inputTokens)} in, ${number(usage.outputTokens)} out`;

export function cost(usage) {
  const dollars = usage?.costUsd;
  return dollars === undefined ? "–" : `$${dollars.toFixed(dollars < 1 ? 4 : 2)}`;
}

/** Text as it is, and anything else as JSON. Laying out megabytes would freeze the page. */
export function valueText(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  if (text.length <= MAX_TEXT_LENGTH) return text;
  const rest = count(text.length - MAX_TEXT_LENGTH, "more character");
  return `${text.slice(0, MAX_TEXT_LENGTH)}\n\n… and ${rest}, which the API and wfe give in full.`;
}
