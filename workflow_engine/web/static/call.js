// One call in full, in a panel over the page.

import { get } from "./api.js";
import { stateBadge } from "./calls.js";
import { diffView } from "./diff.js";
import { byId, element, facts, fill, link } from "./dom.js";
import { explain } from "./polling.js";
import { cost, inAndOut, number, took, valueText } from "./wording.js";

const PROMPT_TITLES = { ask: "Question", shell: "Command", run: "Repository" };

export class CallPanel {
  #progress;
  #flowerUrl;
  #seq = null;
  #isFinal = false;

  constructor(progress, flowerUrl) {
    this.#progress = progress;
    this.#flowerUrl = flowerUrl;
  }

  open(seq) {
    this.#seq = seq;
    this.#isFinal = false;
    fill(byId("call-title"), `#${seq} ${this.#progress.calls.get(seq).label}`);
    fill(byId("call-body"));
    fill(byId("call-diff"));
    byId("call").showModal();
    this.refresh().catch(() => {}); // The next poll tries again, and says why it cannot.
  }

  /** Asks again until the call has ended, so that its transcript is live. */
  async refresh() {
    if (!byId("call").open || this.#isFinal) return;
    const seq = this.#seq;
    const report = await get(`/runs/${this.#progress.run.runId}/calls/${seq}`);
    if (seq !== this.#seq || this.#isFinal) return;
    this.#isFinal = Boolean(report.outcome);
    fill(byId("call-body"), this.#facts(report), ...sectionsOf(report));
    if (report.commit || report.branch) this.#loadDiff(seq);
  }

  async #loadDiff(seq) {
    const view = await get(`/runs/${this.#progress.run.runId}/diff?seq=${seq}`).then(
      diffView,
      (error) => {
        if (error.status !== 400) this.#isFinal = false;
        return element("p", { class: "problem mild" }, explain(error));
      },
    );
    if (seq === this.#seq) fill(byId("call-diff"), element("h3", {}, "Changes"), view);
  }

  #facts(call) {
    const { usage, childId } = call;
    const isInFlower = this.#flowerUrl && call.attempts && !call.isQuestion;
    const cached = usage.cacheReadTokens ? `, ${number(usage.cacheReadTokens)} from the cache` : "";
    return facts({
      Outcome: stateBadge(call),
      Phase: call.phase,
      Worker: call.worker,
      Model: call.model,
      Took: call.endedAt && took(call),
      Tokens: usage.inputTokens && inAndOut(usage) + cached,
      Cost: usage.costUsd && cost(usage),
      Branch: call.branch,
      Commit: call.commit && element("code", {}, call.commit),
      Task: isInFlower ? link(`${this.#flowerUrl}/task/${childId}`, childId) : childId,
    });
  }
}

function sectionsOf(report) {
  const lost = report.lostAttempts?.map(
    ({ worker, reason }, index) => `Attempt ${index + 1}, on ${worker}: ${reason}`,
  );
  const { kind, ...options } = report.options;
  const answer = report.outcome === "completed" ? report.answer : undefined;
  const streams = ["stdout", "stderr"].map((name) => [name, answer?.[name] || undefined]);
  const sections = [
    ["Failure", report.error, "problem"],
    ["Retries", lost?.join("\n")],
    [PROMPT_TITLES[kind] ?? "Prompt", report.prompt],
    ...(kind === "shell" ? streams : [["Answer", answer]]),
    ["Raw output", report.raw],
    ["Options", Object.keys(options).length ? options : undefined],
    ...report.transcript.map(({ role, text }) => [`Transcript: ${role}`, text]),
  ];
  return sections
    .filter(([, value]) => value !== undefined)
    .flatMap(([title, value, tone = ""]) => [
      element("h3", {}, title),
      element("pre", { class: tone }, valueText(value)),
    ]);
}
