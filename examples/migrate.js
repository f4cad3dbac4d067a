// wfe run examples/migrate.js --model MODEL --allow write,shell \
//   --args '{"files": "src/*.py", "change": "Use pathlib instead of os.path", "test": "pytest -q"}'

export const meta = {
  name: "migrate",
  description: "Make one change in every file, run the tests, and repair what broke.",
  whenToUse: 'For a mechanical change to many files. Args: {"files", "change", "test"}.',
  phases: [{ title: "Edit" }, { title: "Test" }],
};

const MOST_REPAIRS = 3;
const { files: pattern, change, test } = args ?? {};
if (!pattern || !change || !test) throw new Error('pass args {"files", "change", "test"}');

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

async function run(command, label) {
  const finished = await shell(command, { label });
  if (!finished) throw new Error(`${label} did not finish`);
  return finished;
}

phase("Edit");
const listing = await run(`git ls-files -z -- ${quoted(pattern)}`, "list the files");
const files = listing.stdout.split("\0").filter(Boolean);
if (!files.length) throw new Error(`no file matches ${pattern} ${listing.stderr}`);
const edits = await pipeline(files, (file) =>
  agent(`${change}\n\nMake this change in ${file}, and edit no other file.`, { label: file }),
);

phase("Test");
for (let repairs = 0; ; repairs++) {
  const { exitCode, stdout, stderr } = await run(test, "run the tests");
  if (exitCode === 0) {
    return { files: files.length, failed: files.filter((_, i) => edits[i] === null), repairs };
  }
  const output = (stdout + stderr).slice(-8000);
  // An error keeps --branch where it was. The edits are still on the run's own branch.
  if (repairs === MOST_REPAIRS) throw new Error(`the tests still fail:\n${output}`);
  await agent(`After the change "${change}", \`${test}\` fails. Repair the code.\n\n${output}`, {
    label: `repair ${repairs + 1}`,
  });
}
