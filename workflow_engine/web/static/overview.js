// The parts of a run's page that are only read: its heading, totals, phases and log.

import { badge, byId, element, fill, link, quiet, say } from "./dom.js";
import { cost, count, duration, inAndOut, moment, number, tokens, took } from "./wording.js";

const LOG_LINES = 500;

export function drawHeading(run, { start }, flowerUrl) {
  document.title = `${run.name} · ${run.status} · wfe`;
  fill(byId("name"), run.name);
  fill(byId("status"), badge(run.status));
  say(byId("description"), start?.meta.description);
  const facts = [
    element("code", {}, run.runId),
    moment(run.startedAt),
    run.dryRun && "dry run",
    start?.workspace && `in ${start.workspace.path ?? start.workspace.url}`,
    start?.rights.length && `may use ${start.rights.join(" and ")}`,
    run.changes?.branch && `edits on ${run.changes.branch}`,
    run.resumedFrom && link(`/runs/${run.resumedFrom}`, `resumed from ${run.resumedFrom}`),
    flowerUrl && link(`${flowerUrl}/task/${run.runId}`, "Task in Flower"),
  ];
  fill(byId("facts"), ...facts.filter(Boolean).map((fact) => element("span", {}, fact)));
  say(byId("error"), [run.error, run.changes?.problem].filter(Boolean).join("\n"));
  byId("error").classList.toggle("mild", run.status === "cancelled");
}

export function drawTotals(run, ledger) {
  const calls = [...ledger.calls.values()];
  const that = (state) => calls.filter((call) => call.state === state).length;
  const some = (amount, words) => amount > 0 && `${number(amount)} ${words}`;
  const retries = calls.reduce((sum, call) => sum + call.attempts.length - 1, 0);
  const standing = [
    some(that("running"), "running"),
    some(run.agentsStarted - calls.length, run.endedAt ? "not started" : "queued"),
    some(that("reused"), "reused"),
  ];
  const dropped = run.itemsDropped && `${count(run.itemsDropped, "item")} dropped`;
  const totals = [
    ["Calls", number(run.agentsStarted), ...standing],
    ["Failed", number(run.agentsFailed), dropped],
    ["Retries", number(retries)],
    ["Tokens", tokens(run.usage), run.usage.inputTokens && inAndOut(run.usage)],
    ["Cost", cost(run.usage)],
    [run.endedAt ? "Took" : "Elapsed", took(run)],
  ];
  fill(byId("totals"), ...totals.map(total));
}

export function drawPhases(run, { phases, currentPhase }) {
  const items = [...phases.values()].map((phase) => {
    const isGoing = phase.started ? phase.ended < phase.started : phase === currentPhase;
    const failed = phase.failed ? `${number(phase.failed)} failed · ` : "";
    const done = `${number(phase.completed)} of ${number(phase.started)}`;
    return element(
      "li",
      { class: isGoing && !run.endedAt ? "running" : "completed" },
      element("span", {}, phase.title),
      quiet(phase.started ? failed + done : "no calls"),
      element("progress", { max: phase.started || 1, value: phase.completed, "aria-hidden": true }),
    );
  });
  fill(byId("phases"), ...(items.length ? items : [element("li", { class: "empty" }, "None yet")]));
}

export function drawLog(run, { logs }) {
  const lines = logs
    .slice(-LOG_LINES)
    .flatMap(({ time, message }) => [
      quiet(`${duration(time - run.startedAt).padStart(11)}  `),
      `${message}\n`,
    ]);
  byId("log-card").hidden = !logs.length;
  fill(byId("log"), ...lines);
  const range = `The last ${LOG_LINES} of ${number(logs.length)}`;
  say(byId("log-range"), logs.length > LOG_LINES && range);
}

function total([name, figure, ...notes]) {
  return element(
    "div",
    {},
    element("dt", {}, name),
    element("dd", { class: "amount" }, figure),
    element("dd", { class: "quiet" }, notes.filter(Boolean).join(", ")),
  );
}
