// A diff, a file at a time.

import { element, quiet } from "./dom.js";
import { number } from "./wording.js";

const OPEN_FILES = 3;
const MAX_FILES = 1000;

export function diffView({ patch, isCut, diffstat }) {
  const files = patch.split(/^(?=diff --git )/m).filter(Boolean);
  const isShort = isCut || files.length > MAX_FILES;
  return element(
    "div",
    { class: "diff" },
    element("p", { class: "quiet" }, diffstat, isShort && ". Only the start is shown here."),
    ...files.slice(0, MAX_FILES).map((file) => fileView(file, files.length <= OPEN_FILES)),
  );
}

function fileView(text, isOpen) {
  const [heading, ...rest] = text.replace(/\n$/, "").split("\n");
  const start = rest.findIndex((line) => line.startsWith("@@"));
  const lines = rest.slice(Math.max(start, 0));
  const marked = (sign) => number(lines.filter((line) => line.startsWith(sign)).length);
  const [, from, to] = /^diff --git "?a\/(.*?)"? "?b\/(.*?)"?$/.exec(heading) ?? [];
  const name = from === to ? (to ?? heading) : `${from} → ${to}`;
  return element(
    "details",
    isOpen ? { open: "" } : {},
    element("summary", {}, element("code", {}, name), quiet(` +${marked("+")} −${marked("-")}`)),
    element("pre", {}, ...lines.map(lineView)),
  );
}

function lineView(line) {
  const kind = { "+": "added", "-": "removed", "@": "quiet" }[line[0]] ?? "";
  return element("span", { class: kind }, `${line}\n`);
}
