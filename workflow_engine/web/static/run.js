// A run's page. Its status and totals are the server's, and the rest comes from its events.

import { follow, get, post } from "./api.js";
import { CallPanel } from "./call.js";
import { CallTable } from "./calls.js";
import { byId, element, fill, keepFresh, say } from "./dom.js";
import { Ledger } from "./ledger.js";
import { drawHeading, drawLog, drawPhases, drawTotals } from "./overview.js";
import { Timeline } from "./timeline.js";
import { valueText } from "./wording.js";

const POLL_MS = 1000;
const REDRAW_MS = 150;

const runId = location.pathname.split("/").at(-1);
const ledger = new Ledger();
let lastEventId = "0-0";
let run, flowerUrl, redraw;

await keepFresh(async () => {
  [run, { flowerUrl }] = await Promise.all([get(`/runs/${runId}/status`), get("/links")]);
  return true;
}, POLL_MS);

const panel = new CallPanel(runId, flowerUrl);
const openCall = (seq) => panel.open(ledger.calls.get(seq));
const callTable = new CallTable(ledger, openCall);
const timeline = new Timeline(byId("timeline"), {
  labelOf: (seq) => `#${seq} ${ledger.calls.get(seq).label}`,
  onChoose: openCall,
});

onPress("cancel", async () => {
  run = await post(`/runs/${runId}/cancel`, { reason: "from its page" });
  draw();
});
onPress("resume", async () => {
  location.assign(`/runs/${(await post(`/runs/${runId}/resume`, {})).runId}`);
});
addEventListener("resize", drawSoon);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawSoon);

document.querySelector("main").hidden = false;
draw();
keepFresh(refreshStatus, POLL_MS);
keepFresh(followEvents, POLL_MS);

async function refreshStatus() {
  const fresh = await get(`/runs/${runId}/status`);
  if (!run.endedAt) run = fresh; // A slow reply must not undo a cancel's.
  drawSoon();
  if (run.status === "completed") {
    fill(byId("result"), valueText((await get(`/runs/${runId}/result`)).value));
    byId("result-card").hidden = false;
  }
  return Boolean(run.endedAt);
}

async function followEvents() {
  for await (const messages of follow(runId, lastEventId)) {
    for (const { id, data } of messages) {
      ledger.add(JSON.parse(data));
      lastEventId = id;
    }
    drawSoon();
  }
  return ledger.hasEnded;
}

function onPress(id, act) {
  byId(id).addEventListener("click", async () => {
    byId(id).disabled = true;
    say(byId("refusal"), "");
    await act().catch((error) => say(byId("refusal"), error.message));
    byId(id).disabled = false;
  });
}

function drawSoon() {
  redraw ??= setTimeout(() => {
    redraw = null;
    draw();
  }, REDRAW_MS);
}

function draw() {
  const isWhole = run.status === "completed" && !run.agentsFailed && !run.itemsDropped;
  byId("cancel").hidden = Boolean(run.endedAt);
  byId("resume").hidden = !run.endedAt || isWhole || Boolean(run.dryRun);
  drawHeading(run, ledger, flowerUrl);
  drawTotals(run, ledger);
  drawPhases(run, ledger);
  drawTimeline();
  callTable.draw();
  drawLog(run, ledger);
  panel.draw();
}

function drawTimeline() {
  const attempts = [...ledger.calls.values()].flatMap((call) => call.attempts);
  const states = [...new Set(attempts.map(({ state }) => state))].sort();
  fill(byId("legend"), ...states.map((state) => element("span", { class: state }, state)));
  byId("no-timeline").hidden = attempts.length > 0;
  byId("timeline").hidden = attempts.length === 0;
  if (attempts.length) timeline.draw(attempts, run.startedAt, run.endedAt ?? Date.now());
}
