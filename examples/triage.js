// Sorts bug reports into categories, one subagent for each, and has another pick the first to fix.
//
//   wfe run examples/triage.js --args-file examples/bug-reports.json --model local
//
// The prompts are short and ask one thing each, so that a small model on a CPU can answer them.

const PRIORITIES = {
  security: 'urgent',
  'data loss': 'urgent',
  crash: 'high',
  speed: 'normal',
  appearance: 'low',
}

const VERDICT = {
  type: 'object',
  properties: { category: { enum: Object.keys(PRIORITIES) } },
  required: ['category'],
  additionalProperties: false,
}

async function triage(report) {
  const verdict = await agent(
    `Bug report: "${report}"\n\n` +
      'Which category fits this bug best: appearance, speed, security, data loss or crash? ' +
      'Answer in JSON.',
    { label: report, schema: VERDICT },
  )
  // A subagent that fails gives null, and its report is left for a person.
  const category = verdict?.category ?? null
  return { priority: PRIORITIES[category] ?? 'unsorted', category, report }
}

phase('Triage')
const bugs = await pipeline(args.reports, triage)
const withPriority = (priority) => bugs.filter((bug) => bug.priority === priority)
const urgent = withPriority('urgent')
log(`${urgent.length} of ${bugs.length} reports are urgent`)

// A small model invents facts when it writes freely, so this one may only choose a report.
phase('Pick')
const choices = urgent.map((bug) => bug.report)
const pick = urgent.length
  ? await agent(`${choices.join('\n')}\n\nWhich of these bugs is the worst? Answer in JSON.`, {
      label: 'Pick the first to fix',
      schema: { type: 'object', properties: { worst: { enum: choices } }, required: ['worst'] },
    })
  : null

return {
  fixFirst: pick?.worst ?? null,
  bugs: ['urgent', 'high', 'normal', 'low', 'unsorted'].flatMap(withPriority),
}
