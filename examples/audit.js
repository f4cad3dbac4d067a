// wfe run examples/audit.js --model MODEL --args '{"concern": "unchecked input"}'

export const meta = {
  name: "audit",
  description: "Audit a repository for one concern, and have each finding checked a second time.",
  whenToUse: 'To review a whole repository. Args: {"concern": "…"}.',
  phases: [{ title: "Map" }, { title: "Audit" }, { title: "Verify" }, { title: "Report" }],
};

const concern = args?.concern ?? "bugs that could lose or corrupt data";

const record = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
const text = { type: "string" };
const AREAS = { type: "array", items: text, minItems: 1, maxItems: 12 };
const FINDINGS = { type: "array", items: record({ file: text, line: { type: "integer" }, claim: text }) };
const VERDICT = record({ holds: { type: "boolean" }, reason: text });

phase("Map");
const areas = await agent(`List the folders or files of this repository to audit for ${concern}.`, {
  agentType: "Explore",
  schema: AREAS,
});
if (!areas) throw new Error("the repository could not be mapped");

const audit = (area) =>
  agent(`Read ${area} and report every place with ${concern}. Report nothing you have not seen.`, {
    label: area,
    phase: "Audit",
    schema: FINDINGS,
  });

async function verify(finding) {
  const place = `${finding.file}:${finding.line}`;
  const prompt = `Read the code around ${place}, and try to refute this claim: ${finding.claim}`;
  return { ...finding, ...(await agent(prompt, { label: place, phase: "Verify", schema: VERDICT })) };
}

// An area's findings are verified as soon as it is done, while others are still being read.
const byArea = await pipeline(areas, audit, (findings) => findings && Promise.all(findings.map(verify)));
const findings = byArea.flat().filter((finding) => finding && finding.holds !== false);
const notAudited = areas.filter((_, index) => byArea[index] === null);

phase("Report");
const summary = findings.length
  ? await agent(`Summarise these findings, worst first:\n${JSON.stringify(findings)}`)
  : "Nothing was found.";
return { summary, findings, notAudited };
