// The parts of a run's page that are only read: its heading, problems, totals, phases and log.

import { byId, element, fill, link, quiet, say } from "./dom.js";
import { parentLink, statusBadge } from "./runs.js";
import { cost, count, duration, inAndOut, moment, number, plain, tokens, took } from "./wording.js";

const MAX_CAUSES = 3;
const FOLLOW_WITHIN_PX = 8;
const DONE_STATES = ["completed", "reused", "exited", "failed", "cancelled"];

export function drawHeading(run, flowerUrl) {
  document.title = `${run.name} · ${run.status} · wfe`;
  fill(byId("name"), run.name);
  fill(byId("status"), statusBadge(run));
  say(byId("description"), run.description);
  const facts = [
    element("code", {}, run.runId),
    moment(run.startedAt),
    run.dryRun && "dry run",
    run.workspace && `in ${run.workspace.path ?? run.workspace.url}`,
    run.rights.length && `may use ${run.rights.join(", ")}`,
    run.parent && parentLink(run.parent),
    run.resumedFrom && link(`/runs/${run.resumedFrom}`, `resumed from ${run.resumedFrom}`),
    run.successor && link(`/runs/${run.successor}`, `resumed as ${run.successor}`),
    flowerUrl && link(`${flowerUrl}/task/${run.runId}`, "Task in Flower"),
  ];
  fill(byId("facts"), ...facts.filter(Boolean).map((fact) => element("span", {}, fact)));
  say(byId("holdup"), run.holdup && `Not moving: ${plain(run.holdup)}`);
}

export function drawProblems({ run: { error, status, problems, dropped }, calls }) {
  say(byId("error"), error);
  byId("error").classList.toggle("mild", status === "cancelled");
  const ofCalls = [...calls.values()]
    .filter((call) => call.error || call.exitCode)
    .map(({ seq, label, error, exitCode }) => `#${seq} ${label}: ${error ?? `exited with ${exitCode}`}`);
  const causes = [ofCalls, dropped].flatMap((all) => [
    ...all.slice(0, MAX_CAUSES),
    all.length > MAX_CAUSES && `and ${number(all.length - MAX_CAUSES)} more`,
  ]);
  byId("problems").hidden = !problems.length;
  fill(
    byId("problems"),
    element("strong", {}, problems.join("; ")),
    ...causes.map((cause) => cause && element("div", { class: "cause" }, cause)),
  );
}

export function drawTotals(run) {
  const { counts, usage, saved } = run;
  const some = (amount, words) => amount > 0 && `${number(amount)} ${words}`;
  const reused = run.phases.reduce((sum, { states }) => sum + (states.reused ?? 0), 0);
  const totals = [
    [
      "Done",
      number(counts.done),
      some(run.agentsFailed, "failed"),
      some(reused, "reused"),
      run.itemsSkipped && `${count(run.itemsSkipped, "item")} skipped`,
    ],
    ["Running", number(counts.running)],
    ["Queued", number(counts.queued), some(run.agentsUnstarted, "never started")],
    [
      "Tokens",
      tokens(usage),
      usage.inputTokens && inAndOut(usage),
      some(usage.cacheReadTokens, "from the cache"),
    ],
    ["Cost", cost(usage), saved.text && `saved ${saved.text}`],
    [run.endedAt ? "Took" : "Elapsed", took(run)],
  ];
  fill(byId("totals"), ...totals.map(total));
}

export function drawPhases(run) {
  const items = run.phases.map(({ title = "No phase", isCurrent, states }) => {
    const sum = (...names) => names.reduce((all, name) => all + (states[name] ?? 0), 0);
    const all = sum(...Object.keys(states));
    const done = sum(...DONE_STATES);
    const isGoing = !run.endedAt && (all ? done < all : isCurrent);
    const failed = states.failed ? `${number(states.failed)} failed · ` : "";
    return element(
      "li",
      { class: isGoing ? "going" : "" },
      element("span", {}, title),
      quiet(all ? `${failed}${number(done)} of ${number(all)}` : "no calls"),
      element("svg", { viewBox: `0 0 ${all || 1} 1`, preserveAspectRatio: "none" }, ...bars(states)),
    );
  });
  fill(byId("phases"), ...(items.length ? items : [element("li", { class: "empty" }, "None yet")]));
}

function bars(states) {
  let end = 0;
  return [...DONE_STATES, "running"].filter((state) => states[state]).map((state) => {
    end += states[state];
    return element("rect", { class: state, x: end - states[state], width: states[state], height: 1 });
  });
}

/** The log follows its end, unless the reader has scrolled away from it. */
export function drawLog({ run, log, logCount }) {
  const box = byId("log");
  const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < FOLLOW_WITHIN_PX;
  const lines = log.flatMap(({ time, message }) => [
    quiet(`${duration(time - run.startedAt).padStart(11)}  `),
    `${message}\n`,
  ]);
  byId("log-card").hidden = !log.length;
  fill(box, ...lines);
  if (isAtEnd) box.scrollTop = box.scrollHeight;
  say(byId("log-range"), logCount > log.length && `The last ${log.length} of ${number(logCount)}`);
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
