// The table of calls: searched, filtered, and a page at a time.

import { badge, byId, element, empty, fill, quiet, table } from "./dom.js";
import { cost, count, number, tokens, took } from "./wording.js";

const PAGE = 100;

const COLUMNS = [
  ["#", (call) => String(call.seq), "figure quiet"],
  ["Label", label, "wide"],
  ["Phase", (call) => call.phase],
  ["Outcome", (call) => [badge(call.state), retries(call)]],
  ["Worker", (call) => call.worker, "quiet"],
  ["Took", took, "figure"],
  ["Tokens", (call) => tokens(call.usage), "figure"],
  ["Cost", (call) => cost(call.usage), "figure"],
];

export class CallTable {
  #ledger;
  #first = 0;

  constructor(ledger, onChoose) {
    this.#ledger = ledger;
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
    const none = this.#ledger.calls.size ? "No call matches" : "No call has started";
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
    return [...this.#ledger.calls.values()]
      .filter((call) => !state || call.attempts.some((attempt) => attempt.state === state))
      .filter((call) => !words || textOf(call).includes(words))
      .sort((a, b) => a.seq - b.seq);
  }
}

function label({ seq, label, error }) {
  return [
    element("button", { id: `call-${seq}`, class: "link", "data-seq": seq }, label || "(no label)"),
    error && element("div", { class: "cause" }, error),
  ];
}

function retries({ attempts }) {
  return attempts.length > 1 && quiet(` ${count(attempts.length, "attempt")}`);
}
