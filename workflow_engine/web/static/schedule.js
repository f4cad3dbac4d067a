// A schedule's page: its settings, and what came of each fire.

import { get } from "./api.js";
import { badge, byId, element, empty, facts, fill, link, quiet, table } from "./dom.js";
import { keepFresh } from "./polling.js";
import { moment } from "./wording.js";

const POLL_MS = 2000;
const TIMES_SHOWN = 3;

const COLUMNS = [
  ["Time", (fire) => [moment(fire.time), ...notes(fire)], "wide"],
  ["Status", (fire) => badge(fire.status)],
  ["Cause", (fire) => fire.cause, "quiet minor"],
  ["Run", ({ runId }) => (runId ? link(`/runs/${runId}`, runId.slice(0, 8)) : quiet("–"))],
];

const name = location.pathname.split("/").at(-1);

keepFresh(async () => {
  const schedule = await get(`/schedules/${name}`);
  const { fires, nextTimes } = schedule;
  document.title = `${schedule.name} · schedule · wfe`;
  fill(byId("name"), schedule.name);
  fill(byId("status"), badge(schedule.paused ? "paused" : "active"));
  fill(
    byId("settings"),
    facts({
      Workflow: schedule.workflow,
      When: schedule.when,
      Next: nextTimes.slice(0, TIMES_SHOWN).map(moment).join(" · "),
      Overlap: schedule.overlap,
      Workspace: schedule.workspace ?? schedule.workspaces?.join(", "),
      Branch: schedule.branch,
      Webhook: schedule.webhook,
    }),
  );
  fill(byId("fires"), fires.length ? table(COLUMNS, fires) : empty("It has not fired yet"));
  byId("all-runs").href = `/?${new URLSearchParams({ parent: `schedule:${schedule.name}` })}`;
  document.querySelector("main").hidden = false;
}, () => POLL_MS);

function notes({ status, reason, webhook }) {
  return [
    reason && element("div", { class: status === "failed" ? "cause whole" : "quiet" }, reason),
    webhook && element("div", { class: "quiet" }, `Webhook ${webhook}`),
  ];
}
