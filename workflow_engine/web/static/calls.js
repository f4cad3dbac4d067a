// The table of calls: searched, filtered, and a page at a time.

import { badge, byId, element, empty, fill, quiet, table } from "./dom.js";
import { toneOf } from "./progress.js";
import { cost, count, number, tokens, took } from "./wording.js";

const PAGE = 100;

const COLUMNS = [
  ["#", (call) => String(call.seq), "figure quiet"],
  ["Label", label, "wide"],
  ["Phase", (call) => call.phase, "minor"],
  ["Outcome", (call) => [stateBadge(call), retries(call)]],
  ["Worker", (call) => !call.isQuestion && call.worker, "quiet minor"],
  ["Took", (call) => (call.startedAt ? took(call) : "–"), "figure minor"],
  ["Tokens", (call) => tokens(call.usage), "figure minor"],
  ["Cost", (call) => cost(call.usage), "figure minor"],
];

export class CallTable {
  #progress;
  #first = 0;

  constructor(progress, onChoose) {
    this.#progress = progress;
    byId("search").addEventListener("input", () => this.#turnTo(0));
    byId("state").addEventListener("change", () => this.#turnTo(0));
    byId("previous").addEventListener("click", () => this.#turnTo(this.#first - PAGE));
    byId("next").addEventListener("click", () => this.#turnTo(this.#first + PAGE));
    byId("calls").addEventListener("click", ({ target }) => {
      if (target.dataset.seq) onChoose(Number(target.dataset.seq));
    });
  }

  draw() {
    const calls = this.#matching();
    // The list of running calls shrinks under the reader.
    while (this.#first > 0 && this.#first >= calls.length) this.#first -= PAGE;
    const shown = calls.slice(this.#first, this.#first + PAGE);
    const last = this.#first + shown.length;
    const none = this.#progress.calls.size ? "No call matches" : "No calls yet";
    fill(byId("calls"), shown.length ? table(COLUMNS, shown) : empty(none));
    fill(byId("range"), `${number(this.#first + 1)}–${number(last)} of ${number(calls.length)}`);
    byId("pager").hidden = calls.length <= PAGE;
    byId("previous").disabled = this.#first === 0;
    byId("next").disabled = last === calls.length;
  }

  #turnTo(first) {
    this.#first = first;
    this.draw();
  }

  #matching() {
    const words = byId("search").value.trim().toLowerCase();
    const state = byId("state").value;
    const textOf = (call) => [call.label, call.phase, call.worker].join("\n").toLowerCase();
    return [...this.#progress.calls.values()]
      .filter((call) => !state || isIn(state, call))
      .filter((call) => !words || textOf(call).includes(words))
      .sort((a, b) => a.seq - b.seq);
  }
}

export function stateBadge(call) {
  const words = { exited: `exited with ${call.exitCode}`, unstarted: "never started" };
  return badge(toneOf(call), words[toneOf(call)]);
}

function isIn(state, call) {
  if (state === "retried") return Boolean(call.lostAttempts);
  return call.state === state || (state === "failed" && Boolean(call.exitCode));
}

function label({ seq, label, error }) {
  return [
    element("button", { id: `call-${seq}`, class: "link", "data-seq": seq }, label || "(no label)"),
    error && element("div", { class: "cause" }, error),
  ];
}

function retries({ attempts }) {
  return attempts > 1 && quiet(` ${count(attempts, "attempt")}`);
}
