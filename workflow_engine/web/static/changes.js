// What a run has changed: its branch, commit, pull request and diff.

import { get } from "./api.js";
import { diffView } from "./diff.js";
import { byId, element, facts, fill, link } from "./dom.js";
import { explain } from "./polling.js";

const MAX_FILES_NAMED = 200;

let commitsShown = 0;
let isLoading = false;

export function drawChanges({ run, calls }) {
  const commits = [...calls.values()].filter((call) => call.commit).length;
  const { branch, commit, fastForwarded, pullRequest } = run.changes ?? {};
  byId("changes-card").hidden = !commits && !run.changes;
  const isAddress = /^https?:\/\//.test(pullRequest);
  fill(
    byId("changes"),
    facts({
      "Pull request": isAddress ? link(pullRequest, pullRequest) : pullRequest,
      Branch: branch ?? (!run.endedAt && "It is pushed when the run ends."),
      Commit: commit && element("code", {}, commit),
      "Now on": fastForwarded,
    }),
  );
  if (commits !== commitsShown && !isLoading) loadDiff(run, commits);
}

async function loadDiff(run, commits) {
  isLoading = true;
  try {
    const diff = await get(`/runs/${run.runId}/diff`);
    const opened = [...byId("diff").querySelectorAll("details[open] code")];
    const names = new Set(opened.map((name) => name.textContent));
    byId("diff").replaceChildren(diffView(diff));
    for (const name of byId("diff").querySelectorAll("details code")) {
      name.closest("details").open ||= names.has(name.textContent);
    }
    commitsShown = commits;
  } catch (error) {
    const files = run.changes?.files?.slice(0, MAX_FILES_NAMED).join("\n");
    const problem = element("p", { class: "problem mild" }, explain(error));
    fill(byId("diff"), problem, files && element("pre", {}, files));
    if (error.status === 400) commitsShown = commits; // An outage passes, but this does not.
  }
  isLoading = false;
}
