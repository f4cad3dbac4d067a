export const meta = {
  name: "migrate",
  description: "Make one change in many files, and keep each edit only if its check passes.",
  whenToUse:
    "For a mechanical change to a git repository, with --allow write,shell. " +
    'Args: {"files": "src/*.py", "instruction": "…", "check": "pytest -q"}.',
  phases: [{ title: "Find" }, { title: "Migrate" }],
};

const { files: pattern, instruction, check, containing, batchSize = Infinity } = args ?? {};
if (![pattern, instruction, check].every((text) => typeof text === "string" && text.trim())) {
  throw new Error('migrate needs args such as {"files": "*.py", "instruction": "…", "check": "pytest"}');
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

async function findFiles() {
  const search = containing ? `grep -lzE -e ${quoted(containing)}` : "ls-files -z";
  const options = { label: "find the files", throws: true };
  const { exitCode, stdout, stderr } = await shell(`git ${search} -- ${quoted(pattern)}`, options);
  // grep exits with 1 when nothing matches.
  if (exitCode > 1) throw new Error(`the files could not be listed: ${stderr}`);
  return stdout.split("\0").filter(Boolean);
}

/** A fresh sample for each run, so that a file which keeps failing never blocks the rest. */
function sample(files) {
  const drawn = files.map((file) => ({ file, lot: Math.random() })).sort((a, b) => a.lot - b.lot);
  return drawn.slice(0, batchSize).map(({ file }) => file).sort();
}

function migrate(file) {
  const path = quoted(file.startsWith("-") ? `./${file}` : file);
  const checks = [`(\n${check.replaceAll("{file}", () => path)}\n)`];
  if (containing) {
    const left = `git grep -nE -e ${quoted(containing)} -- ${quoted(`:(literal)${file}`)}`;
    checks.unshift(`if ${left}; then echo 'The lines above are not migrated.'; false; fi`);
  }
  const prompt = `${instruction}\n\nEdit other files only if this needs it. The file to change:\n${file}`;
  return agent(prompt, { label: file, verify: checks.join(" && ") });
}

phase("Find");
const found = await findFiles();
if (!found.length && !containing) log(`No file matches ${pattern}.`);

phase("Migrate");
const batch = sample(found);
const answers = await parallel(batch.map((file) => () => migrate(file)));
const migrated = batch.filter((_, index) => answers[index] !== null);
const failed = batch.filter((_, index) => answers[index] === null);
if (failed.length && !migrated.length) throw new Error(`no file could be migrated: ${failed.join(", ")}`);
return { migrated, failed, left: found.length - migrated.length };
