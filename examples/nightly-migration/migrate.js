export const meta = {
  name: 'nightly-migration',
  description: 'Migrates the next batch of files, and keeps the edits only if the tests pass',
  phases: [{ title: 'Find' }, { title: 'Migrate' }, { title: 'Test' }],
}

// The repository is the only record of progress: a file is done once `args.find` no longer lists it.
async function filesLeft() {
  const { exitCode, stdout, stderr } = await shell(args.find, { label: 'find the files left' })
  // grep exits with 1, and says nothing, when there is no match.
  if (exitCode > 1 || (exitCode === 1 && stderr)) throw new Error(`${args.find} failed: ${stderr}`)
  return stdout.split('\n').filter(Boolean)
}

const night = new Date().toISOString()

phase('Find')
const batch = (await filesLeft()).slice(0, args.batchSize)
if (batch.length === 0) return { night, migrated: [], left: 0 }

phase('Migrate')
await pipeline(batch, file =>
  agent(`${args.instructions}\n\nDo this in ${file}, and edit no other file.`, { label: file }),
)

// Only a run that completes moves the schedule's branch, so a throw is the gate.
phase('Test')
const tests = await shell(args.test, { label: 'run the tests' })
if (tests.exitCode !== 0) {
  throw new Error(`the tests fail after this batch:\n${(tests.stdout + tests.stderr).slice(-800)}`)
}

const left = await filesLeft()
const migrated = batch.filter(file => !left.includes(file))
if (migrated.length === 0) throw new Error(`no progress: ${batch.join(', ')} are still to do`)
return { night, migrated, left: left.length }
