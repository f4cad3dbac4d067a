// Sorts bug reports into categories, one subagent for each, and has another sum up the urgent ones.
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

phase('Summary')
const summary = urgent.length
  ? await agent(
      urgent.map((bug) => `- ${bug.report}\n`).join('') +
        '\nSummarise these bug reports in one short sentence.',
      { label: 'Sum up the urgent reports' },
    )
  : 'Nothing is urgent.'

return { summary, bugs: ['urgent', 'high', 'normal', 'low', 'unsorted'].flatMap(withPriority) }
