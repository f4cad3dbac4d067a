// A run's page. It shows what the server has summed up, and counts nothing itself.

import { get } from "./api.js";
import { CallPanel } from "./call.js";
import { CallTable } from "./calls.js";
import { drawChanges } from "./changes.js";
import { Controls } from "./controls.js";
import { byId, element, fill } from "./dom.js";
import { drawHeading, drawLog, drawPhases, drawProblems, drawTotals } from "./overview.js";
import { keepFresh } from "./polling.js";
import { attemptsOf, Progress } from "./progress.js";
import { drawQuestions } from "./questions.js";
import { repositoryTable } from "./repositories.js";
import { runTable } from "./runs.js";
import { Timeline } from "./timeline.js";
import { valueText } from "./wording.js";

const POLL_MS = 500;
const ENDED_POLL_MS = 3000; // It may yet be resumed.
const CHILDREN_MS = 3000;

const progress = new Progress(location.pathname.split("/").at(-1));
let flowerUrl, panel, callTable, timeline, controls;
let childrenDueAt = 0;

keepFresh(async () => {
  await progress.refresh();
  if (!controls) await setUp(progress.run.runId);
  draw();
  const { run } = progress;
  await Promise.all([controls.refresh(run), panel.refresh(), loadResult(run), loadChildren(run)]);
  controls.draw(progress.run);
}, () => (progress.run?.endedAt ? ENDED_POLL_MS : POLL_MS));

async function setUp(runId) {
  ({ flowerUrl } = await get("/links"));
  history.replaceState(null, "", `/runs/${runId}`); // A prefix may not stay unique.
  panel = new CallPanel(progress, flowerUrl);
  const openCall = (seq) => panel.open(seq);
  callTable = new CallTable(progress, openCall);
  timeline = new Timeline(byId("timeline"), {
    labelOf: (seq) => `#${seq} ${progress.calls.get(seq).label}`,
    onChoose: openCall,
  });
  controls = new Controls(runId, refreshNow);
  addEventListener("resize", drawTimeline);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawTimeline);
  document.querySelector("main").hidden = false;
}

/** If this fails, the next poll says why. */
function refreshNow() {
  return progress.refresh().then(draw, () => {});
}

function draw() {
  const { run } = progress;
  drawHeading(run, flowerUrl);
  controls.draw(run);
  drawProblems(progress);
  drawQuestions(run, refreshNow);
  drawTotals(run);
  drawPhases(run);
  drawTimeline();
  drawChanges(progress);
  callTable.draw();
  drawLog(progress);
}

function drawTimeline() {
  const { run, calls } = progress;
  const attempts = [...calls.values()].flatMap(attemptsOf);
  const states = [...new Set(attempts.map(({ state }) => state))].sort();
  fill(byId("legend"), ...states.map((state) => element("span", { class: state }, state)));
  byId("no-timeline").hidden = attempts.length > 0;
  byId("timeline").hidden = attempts.length === 0;
  // It ends with the last attempt, or a long wait for a person would squeeze them all to nothing.
  const until = attempts.reduce((last, { endedAt }) => Math.max(last, endedAt ?? Date.now()), 0);
  if (attempts.length) timeline.draw(attempts, run.startedAt, until);
}

async function loadResult({ runId, status }) {
  if (status !== "completed" || !byId("result-card").hidden) return;
  fill(byId("result"), valueText((await get(`/runs/${runId}/result`)).value));
  byId("result-card").hidden = false;
}

async function loadChildren({ runId, endedAt, repositories }) {
  if (Date.now() < childrenDueAt) return;
  if (repositories) {
    fill(byId("children"), repositoryTable(await get(`/runs/${runId}/children`)));
    byId("children-card").hidden = false;
    childrenDueAt = endedAt ? Infinity : Date.now() + CHILDREN_MS;
    return;
  }
  const { runs, next } = await get(`/runs?parent=${runId}`);
  const isFinal = endedAt && runs.every((child) => child.endedAt);
  childrenDueAt = isFinal ? Infinity : Date.now() + CHILDREN_MS;
  byId("children-card").hidden = !runs.length;
  fill(byId("children"), runTable(runs));
  Object.assign(byId("all-children"), { hidden: !next, href: `/?parent=${runId}` });
}
