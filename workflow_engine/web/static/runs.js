// A table of runs, for the list, a schedule's page and a run's children.

import { badge, element, link, quiet, table } from "./dom.js";
import { briefMoment, cost, number, plain, tokens, took } from "./wording.js";

const figure = (amount) => (amount ? number(amount) : "–");

const COLUMNS = [
  ["Workflow", name, "wide"],
  ["Status", (run) => statusBadge(run, "with problems")],
  ["Started", (run) => briefMoment(run.startedAt), "quiet minor"],
  ["Took", took, "figure minor"],
  ["Done", (run) => figure(run.counts.done), "figure"],
  ["Running", (run) => figure(run.counts.running), "figure slight"],
  ["Queued", (run) => figure(run.counts.queued), "figure slight"],
  ["Tokens", (run) => tokens(run.usage), "figure slight"],
  ["Cost", (run) => cost(run.usage), "figure minor"],
];

export const runTable = (runs) => table(COLUMNS, runs);

export function statusBadge({ status, problems }, ifPartial = "completed with problems") {
  const isPartial = status === "completed" && problems.length;
  return isPartial ? badge("partial", ifPartial) : badge(status);
}

export function parentLink(parent) {
  const [, schedule] = /^schedule:([\w-]+)$/.exec(parent) ?? [];
  if (schedule) return link(`/schedules/${schedule}`, `schedule ${schedule}`);
  if (/^[0-9a-f]{16}$/.test(parent)) return link(`/runs/${parent}`, `child of ${parent.slice(0, 8)}`);
  return link(`/?${new URLSearchParams({ parent })}`, `started by ${parent}`);
}

export function causesOf(run) {
  const cause = [run.status === "error" && run.error, ...run.problems].filter(Boolean).join("; ");
  return [
    cause && element("div", { class: "cause", title: cause }, cause),
    run.holdup && element("div", { class: "cause held", title: run.holdup }, plain(run.holdup)),
  ];
}

function name(run) {
  return [
    element("a", { id: run.runId, href: `/runs/${run.runId}` }, run.name),
    quiet(` ${run.runId.slice(0, 8)}${run.dryRun ? ", dry run" : ""} `),
    run.parent && element("small", {}, parentLink(run.parent)),
    ...causesOf(run),
  ];
}
