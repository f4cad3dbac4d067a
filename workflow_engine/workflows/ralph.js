export const meta = {
  name: "ralph",
  description: "Give one objective to a fresh agent, round after round, until it is met.",
  whenToUse:
    "For long work that can be done in steps, with the workspace as its memory. " +
    'Args: {"objective": "…", "maxRounds": 256}.',
};

const DEFAULT_ROUNDS = 256;
const MAX_REPORT_LENGTH = 16384;

const texts = { type: "array", items: { type: "string" } };
const REPORT = {
  type: "object",
  properties: {
    status: { enum: ["continue", "complete", "blocked"] },
    summary: { type: "string", minLength: 1 },
    evidence: texts,
    nextSteps: texts,
    blocker: { type: "string" },
  },
  required: ["status", "summary", "evidence", "nextSteps", "blocker"],
  additionalProperties: false,
};

const { objective, maxRounds = DEFAULT_ROUNDS } =
  typeof args === "string" ? { objective: args } : (args ?? {});
if (typeof objective !== "string" || !objective.trim()) {
  throw new Error('ralph needs an objective: pass args such as {"objective": "Make the tests pass"}');
}
if (!Number.isInteger(maxRounds) || maxRounds < 1) {
  throw new Error("maxRounds must be a whole number, 1 or more");
}

const promptFor = (round, previous) => `Your objective, which never changes:

${objective}

This is round ${round} of at most ${maxRounds}. Earlier rounds were done by others, whose work is in
the workspace. Trust what you find there over any report. Make real progress, check it, and report:
- "continue", with nextSteps, if work is left;
- "complete", with evidence and no nextSteps, only if you have checked that the objective is met;
- "blocked", with the blocker, only if no progress is possible without a person.
Leave blocker empty otherwise. Keep the report under ${MAX_REPORT_LENGTH} characters.

${previous ? `The report of the round before:\n${JSON.stringify(previous)}` : "This is the first round."}`;

function faultOf(report) {
  if (report === null) return "its agent failed";
  if (JSON.stringify(report).length > MAX_REPORT_LENGTH) {
    return `its report is over ${MAX_REPORT_LENGTH} characters`;
  }
  const { status, evidence, nextSteps, blocker } = report;
  if ((status === "blocked") !== Boolean(blocker.trim())) {
    return "a report must name a blocker when it is blocked, and only then";
  }
  if (status === "continue" && !nextSteps.length) return "its report continues with no next step";
  if (status === "complete" && (!evidence.length || nextSteps.length)) {
    return "a complete report must have evidence and no next step";
  }
  return null;
}

let report = null;
let rounds = 0;
while (rounds < maxRounds) {
  let next;
  try {
    next = await agent(promptFor(rounds + 1, report), { label: `round ${rounds + 1}`, schema: REPORT });
  } catch (error) {
    if (error.code === "BUDGET_EXCEEDED" || error.code === "AGENT_CAP") break;
    if (report) log(`The last good report: ${JSON.stringify(report)}`);
    throw error;
  }
  const fault = faultOf(next);
  if (fault) {
    const kept = JSON.stringify(report);
    log(`The last good report: ${kept}`); // whole, for the error may be cut
    throw new Error(`round ${rounds + 1}: ${fault}. The last good report: ${kept}`);
  }
  [report, rounds] = [next, rounds + 1];
  log(`Round ${rounds}: ${report.summary}`);
  if (report.status !== "continue") return { status: report.status, rounds, report };
}
return { status: "budget-limited", rounds, report };
