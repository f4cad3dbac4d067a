// The page of runs and schedules.

import { get } from "./api.js";
import { badge, byId, element, empty, fill, keepFresh, link, quiet, table } from "./dom.js";
import { cost, moment, number, tokens, took } from "./wording.js";

const POLL_MS = 2000;

const RUN_COLUMNS = [
  ["Workflow", runName, "wide"],
  ["Status", (run) => badge(run.status)],
  ["Started", (run) => moment(run.startedAt), "quiet"],
  ["Took", took, "figure"],
  ["Calls", (run) => number(run.agentsStarted), "figure"],
  ["Failed", (run) => (run.agentsFailed ? number(run.agentsFailed) : "–"), "figure"],
  ["Tokens", (run) => tokens(run.usage), "figure"],
  ["Cost", (run) => cost(run.usage), "figure"],
];

const SCHEDULE_COLUMNS = [
  ["Name", scheduleName, "wide"],
  ["Status", ({ paused }) => badge(paused ? "paused" : "active")],
  ["When", ({ when }) => when],
  ["Next fire", ({ nextTimes: [next] }) => (next ? moment(next) : "–"), "quiet"],
  ["Last fire", lastFire],
];

const before = new URLSearchParams(location.search).get("before");
const query = new URLSearchParams(before ? { before } : {});

keepFresh(async () => {
  const [page, schedules] = await Promise.all([get(`/runs?${query}`), get("/schedules")]);
  drawRuns(page);
  drawSchedules(schedules);
  document.querySelector("main").hidden = false;
}, POLL_MS);

function drawRuns({ runs, next }) {
  const none = before ? empty("No older runs") : hint("No runs yet", "Start", "wfe run SCRIPT");
  fill(byId("runs"), runs.length ? table(RUN_COLUMNS, runs) : none);
  byId("newest").hidden = !before;
  byId("older").hidden = !next;
  byId("older").href = `/?before=${next}`;
}

function drawSchedules(schedules) {
  const none = hint("No schedules", "On a fleet, add", "wfe schedule add");
  fill(byId("schedules"), schedules.length ? table(SCHEDULE_COLUMNS, schedules) : none);
}

function hint(title, verb, command) {
  return empty(title, `${verb} one with `, element("code", {}, command));
}

function runName({ runId, name, status, error, dryRun }) {
  return [
    element("a", { id: runId, href: `/runs/${runId}` }, name),
    quiet(` ${runId.slice(0, 8)}${dryRun ? ", dry run" : ""}`),
    status === "error" && element("div", { class: "cause" }, error),
  ];
}

function scheduleName({ name, workflow, fires: [fire] }) {
  return [
    name,
    quiet(` runs ${workflow}`),
    fire?.status === "failed" && element("div", { class: "cause" }, fire.reason),
  ];
}

function lastFire({ fires: [fire] }) {
  if (!fire) return quiet("–");
  const time = moment(fire.time);
  return [badge(fire.status), " ", fire.runId ? link(`/runs/${fire.runId}`, time) : quiet(time)];
}
