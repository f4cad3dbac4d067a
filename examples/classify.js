// Sorts each row of a spreadsheet into a category. It needs the columns `id` and `text`.
//
//   wfe run examples/classify.js --args-file rows.csv --max-total-agents 50000 --provider echo
//   wfe export RUN --format csv --bom > answers.csv

const CATEGORY = { enum: ['billing', 'bug', 'other'] }

await pipeline(args, (row) =>
  agent(`Is this about billing, a bug or something other?\n${row.text}`, { label: row.id, schema: CATEGORY }),
)
return `${args.length} rows`
