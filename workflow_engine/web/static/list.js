// The page of runs and schedules. Its filters are in its address, so that it can be shared.

import { get } from "./api.js";
import { badge, byId, element, empty, fill, link, quiet, table } from "./dom.js";
import { keepFresh } from "./polling.js";
import { runTable } from "./runs.js";
import { briefMoment, count } from "./wording.js";

const POLL_MS = 2000;
const TYPING_MS = 200;

const SCHEDULE_COLUMNS = [
  ["Name", scheduleName, "wide"],
  ["Status", ({ paused }) => badge(paused ? "paused" : "active")],
  ["When", ({ when }) => when, "slight"],
  ["Next fire", ({ nextTimes: [next] }) => (next ? briefMoment(next) : "–"), "quiet minor"],
  ["Last fire", lastFire, "minor"],
];

const query = new URLSearchParams(location.search);
let typing;

for (const field of byId("filters").elements) {
  const value = query.get(field.name) ?? "";
  if (field.options && ![...field.options].some((option) => option.value === value)) {
    field.add(new Option(value));
  }
  field.value = value;
}
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("filters").addEventListener("input", ({ target: { name, value } }) => {
  query.delete("before");
  if (value) query.set(name, value);
  else query.delete(name);
  history.replaceState(null, "", addressWith());
  clearTimeout(typing);
  typing = setTimeout(() => refreshRuns().catch(() => {}), TYPING_MS); // The next poll says why.
});

keepFresh(async () => {
  const [schedules] = await Promise.all([get("/schedules"), refreshRuns()]);
  const none = hint("No schedules", "On a fleet, add", "wfe schedule add");
  fill(byId("schedules"), schedules.length ? table(SCHEDULE_COLUMNS, schedules) : none);
  document.querySelector("main").hidden = false;
}, () => POLL_MS);

async function refreshRuns() {
  const asked = String(query);
  const { runs, next, refusal } = await get(`/runs?${asked}`).catch((error) => {
    if (error.status === 400 || error.status === 404) return { runs: [], refusal: error.message };
    throw error;
  });
  if (asked !== String(query)) return;
  const none = asked
    ? empty("No run matches", refusal)
    : hint("No runs yet", "Start", "wfe run SCRIPT");
  fill(byId("runs"), runs.length ? runTable(runs) : none);
  const unlisted = ["name", "parent"].filter((name) => query.has(name));
  fill(byId("narrowed"), unlisted.map((name) => `${name}: ${query.get(name)}`).join(", "));
  byId("clear").hidden = !asked;
  byId("pager").hidden = !next && !query.has("before");
  Object.assign(byId("newest"), { hidden: !query.has("before"), href: addressWith() });
  Object.assign(byId("older"), { hidden: !next, href: addressWith(next) });
}

function addressWith(before) {
  const changed = new URLSearchParams(query);
  if (before) changed.set("before", before);
  else changed.delete("before");
  return changed.size ? `/?${changed}` : "/";
}

function hint(title, verb, command) {
  return empty(title, `${verb} one with `, element("code", {}, command));
}

function scheduleName({ name, workflow, fires }) {
  const failed = fires.filter((fire) => fire.status === "failed");
  const tally = `${failed.length} of the last ${count(fires.length, "fire")} failed`;
  return [
    link(`/schedules/${name}`, name),
    quiet(` runs ${workflow}`),
    failed.length && element("div", { class: "cause" }, `${tally}: ${failed[0].reason}`),
  ];
}

function lastFire({ fires: [fire] }) {
  if (!fire) return quiet("–");
  const time = briefMoment(fire.time);
  return [badge(fire.status), " ", fire.runId ? link(`/runs/${fire.runId}`, time) : quiet(time)];
}
