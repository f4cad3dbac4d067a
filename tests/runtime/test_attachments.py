"""What a call can reach in its workspace beyond the tracked text files."""

import json

PNG = b"\x89PNG\r\n\x1a\n" + bytes(100)


def test_an_attachment_is_shown_to_the_model_and_a_bad_one_fails_its_call_alone(lab, model):
    lab.write("project/notes.txt", "text")
    (lab.folder / "project/chart.png").write_bytes(PNG)
    script = """const look = path => agent('look', {attachments: [path], throws: true});
        const causes = ['notes.txt', '../settings.toml'].map(p => look(p).catch(e => e.message));
        return [await Promise.all(causes), await look('chart.png')]"""
    causes, answer = json.loads(lab.run(script, "--workspace", "project").stdout)
    assert "is not a PNG" in causes[0] and "outside" in causes[1] and answer
    assert "data:image/png;base64," in json.dumps(model.last_request()["body"])


def test_an_ignored_file_is_within_reach_only_if_the_run_made_it(lab):
    lab.write("project/.gitignore", "*.log")
    lab.write("project/old.log", "before")
    script = """await shell('echo fresh > new.log');
        const read = path => agent(`[[use ${JSON.stringify(['read_file', {path}])}]]`);
        await read(args + '/new.log'); await read('old.log')"""
    folder = lab.folder / "project"
    words = "--workspace", folder, "--allow", "shell", "--args", json.dumps(str(folder))
    run_id = json.loads(lab.run(script, *words, "--json").stdout)["runId"]
    new, old = (json.dumps(lab.json("show", run_id, seq)["transcript"]) for seq in (2, 3))
    assert "fresh" in new and "before" not in old
