// One call in full, in a panel over the page.

import { get } from "./api.js";
import { badge, byId, element, fill, link } from "./dom.js";
import { cost, inAndOut, took, valueText } from "./wording.js";

export class CallPanel {
  #runId;
  #flowerUrl;
  #call = null;
  #stateShown = null;

  constructor(runId, flowerUrl) {
    this.#runId = runId;
    this.#flowerUrl = flowerUrl;
  }

  open(call) {
    this.#call = call;
    this.#stateShown = null;
    fill(byId("call-title"), `#${call.seq} ${call.label}`);
    fill(byId("call-body"));
    byId("call").showModal();
    this.draw();
  }

  /** Asks again only once the call has moved on. */
  async draw() {
    if (!byId("call").open) return;
    const call = this.#call;
    const state = `${call.state} ${call.attempts.length}`;
    if (state === this.#stateShown) return;
    this.#stateShown = state;
    const sections = await get(`/runs/${this.#runId}/calls/${call.seq}`).then(
      (report) => sectionsOf(call, report),
      (error) => [element("p", { class: "problem" }, error.message)],
    );
    if (call === this.#call && state === this.#stateShown) {
      fill(byId("call-body"), this.#facts(call), ...sections);
    }
  }

  #facts(call) {
    const { usage, childId } = call;
    const facts = {
      Outcome: badge(call.state),
      Phase: call.phase,
      Worker: call.worker,
      Model: call.model,
      Took: call.endedAt && took(call),
      Tokens: usage?.inputTokens && inAndOut(usage),
      Cost: usage?.costUsd && cost(usage),
      Branch: call.branch,
      Task: this.#flowerUrl ? link(`${this.#flowerUrl}/task/${childId}`, childId) : childId,
    };
    const rows = Object.entries(facts).flatMap(([name, value]) =>
      value ? [element("dt", {}, name), element("dd", {}, value)] : [],
    );
    return element("dl", {}, ...rows);
  }
}

function sectionsOf({ attempts }, report) {
  const lost = attempts
    .slice(0, -1)
    .map(({ worker, reason }, index) => `Attempt ${index + 1}, on ${worker}: ${reason}`);
  const sections = [
    ["Failure", report.error, "problem"],
    ["Retries", lost.join("\n") || undefined],
    ["Prompt", report.prompt],
    ["Answer", report.outcome === "completed" ? report.answer : undefined],
    ["Raw output", report.raw],
    ["Options", Object.keys(report.options).length ? report.options : undefined],
    ...report.transcript.map(({ role, text }) => [`Transcript: ${role}`, text]),
  ];
  return sections
    .filter(([, value]) => value !== undefined)
    .flatMap(([title, value, kind = ""]) => [
      element("h3", {}, title),
      element("pre", { class: kind }, valueText(value)),
    ]);
}
