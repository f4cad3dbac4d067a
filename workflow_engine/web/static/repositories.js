// The table of a run's repositories: how each one stands, and its pull request.

import { badge, element, link, table } from "./dom.js";
import { causesOf, statusBadge } from "./runs.js";
import { cost, tokens } from "./wording.js";

const COLUMNS = [
  ["Repository", name, "wide"],
  ["Status", ({ run }) => (run ? statusBadge(run) : badge("unstarted", "not started"))],
  ["Pull request", ({ run }) => pullRequest(run?.changes?.pullRequest)],
  ["Tokens", ({ run }) => run && tokens(run.usage), "figure minor"],
  ["Cost", ({ run }) => run && cost(run.usage), "figure minor"],
];

export const repositoryTable = (children) => table(COLUMNS, children);

function name({ workspace, run }) {
  if (!run) return workspace;
  return [element("a", { id: run.runId, href: `/runs/${run.runId}` }, workspace), ...causesOf(run)];
}

function pullRequest(address) {
  return /^https?:\/\//.test(address) ? link(address, `#${address.split("/").at(-1)}`) : address;
}
