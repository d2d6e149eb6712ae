"""The editor: docs/reference/editor.md."""

import json
import subprocess

import pytest
from editing import Editor
from playwright.sync_api import expect

from support import lines, wait_for

CALL = """\
# Tells the shop.
name: call   # short
tasks:
  first: {run: echo 销售}

  # The slow one
  ping:
    uses: http
    with:
      url: http://127.0.0.1:1/old  # staging
"""

# A text, a path, the new value (None removes the key), and the text after. None there is a refusal.
EDITS = [
    ("a: 1  # why\nb: 2\n", "a", "x: y", 'a: "x: y"  # why\nb: 2\n'),
    ("a: 1 # why\n# of b\nb: 2", "a", "x\ny\n", "a: | # why\n  x\n  y\n# of b\nb: 2"),
    ("t:\n    a: | # why\n      x\n\n    b: 2\n", "t.a", "y", "t:\n    a: y # why\n\n    b: 2\n"),
    (
        "t:\n  a: |\n    x\n\n# end\n",
        "t.w.b",
        "010",
        't:\n  a: |\n    x\n  w:\n    b: "010"\n\n# end\n',
    ),
    ("t:  # none\nu: 1\n", "t.a", "{{ x }}", 't:  # none\n  a: "{{ x }}"\nu: 1\n'),
    ("t: {a: 1} # why\n", "t.w.b", "x, y", 't: {a: 1, w: {b: "x, y"}} # why\n'),
    ("t: {a: 1, b: 2}\n", "t.a", None, "t: {b: 2}\n"),
    ("t: {a: 1, b: 2}\n", "t.b", None, "t: {a: 1}\n"),
    ('{\n  "a": "1"\n}\n', "a", "x\ny", '{\n  "a": "x\\ny"\n}\n'),
    ("t:\n  a: 1 # why\n  b: 2\n", "t.a", None, "t:\n  # why\n  b: 2\n"),
    ("a:\n- x # why\n- y\nb: 2\n", "a", "z", "# why\na: z\nb: 2\n"),
    ("# empty\n", "a", "x", "# empty\na: x\n"),
    ("t: &t {a: 1}\nu: *t\n", "t.a", "2", None),
    ("t: &t {a: 1, b: 1}\nu: *t\n", "u.a", "2", None),
    ("t: &t {w: {a: 1}}\nu:\n  <<: *t\n", "u.w.b", "2", None),
    ("t: &t {a: 1}\nu:\n  <<: *t\n", "u.a", "x", "t: &t {a: 1}\nu:\n  <<: *t\n  a: x\n"),
]
EDIT = """async (edits) => {
  const { Source, scalar } = await import("/assets/editor-yaml.js");
  return edits.map(([text, path, value]) =>
    new Source(text).changed(path.split("."), value === null ? undefined : scalar(value)) ?? null);
}"""


def source(get, name, version):
    return json.loads(get(f"/api/v1/workflows/default/{name}/versions/{version}"))["source"]


def versions(get, name):
    return len(json.loads(get(f"/api/v1/workflows/default/{name}/versions"))["items"])


def test_a_workflow_is_written_with_suggestions_errors_a_graph_and_forms(page, cluster, get):
    page.goto(cluster.url + "/workflows")
    page.get_by_role("link", name="New workflow").first.click()
    editor = Editor(page).checked()
    assert page.evaluate(EDIT, EDITS) == [after for *_, after in EDITS]

    editor.write(CALL.replace("销售}", "销售, retriez: 1}"))
    expect(editor.problems).to_contain_text("did you mean retries?")
    expect(page.locator(".cm-lintRange-error")).to_have_text("retriez")
    expect(editor.review()).to_contain_text("mend the errors first")
    editor.press("Go back")

    editor.write(CALL + "      ")
    editor.complete("meth", "method")
    editor.complete("PO", "POST")
    # Elsewhere, these keys lead to the runs.
    page.keyboard.type(" # gr")
    page.keyboard.insert_text("\n    needs: [")
    editor.complete("fi", "first")
    page.keyboard.type("]")
    expect(editor.checked().problems).to_contain_text("No problems")
    expect(page.locator("#graph .edges path")).to_have_count(1)

    page.locator("#graph .node", has_text="ping").click()
    expect(editor.field("method")).to_have_value("POST")
    editor.field("url").fill("")
    editor.field("url").press_sequentially("http://127.0.0.1:1/new")
    editor.field("method").select_option("PUT")
    editor.field("expect").fill("200\n204")
    editor.field("headers").fill("a: [")
    expect(page.locator("#form")).to_contain_text("not valid YAML yet")
    editor.field("headers").fill("Accept: text/csv # not JSON")
    editor.field("retries").fill("2")
    editor.press("New task")
    editor.dialog.get_by_label("Name").fill("last")
    editor.press("Add")
    editor.field("run").fill("echo a\necho b")
    written = CALL.replace("/old", "/new") + (
        "      method: PUT # gr\n      expect: [200, 204]\n"
        "      headers:\n        Accept: text/csv # not JSON\n"
        "    needs: [first]\n    retries: 2\n"
        "  last:\n    needs: ping\n    run: |-\n      echo a\n      echo b"
    )
    assert editor.text() == written

    page.reload()
    assert editor.checked().text() == written
    editor.press("Start over")
    expect(editor.pane).to_contain_text("my-workflow")
    editor.press("Restore")
    assert editor.checked().text() == written
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    editor.pane.press("Escape")
    page.keyboard.press("Tab")
    expect(editor.pane).not_to_be_focused()
    page.keyboard.press("Control+s")
    expect(editor.dialog).to_contain_text("Save call as version 1?")
    editor.save()
    assert source(get, "call", 1) == written

    # The name is now taken, and the text that was saved is no longer offered.
    editor.open(cluster.url + "/editor").write(CALL)
    expect(page.get_by_role("button", name="Restore")).to_have_count(0)
    expect(editor.review()).to_contain_text("there is a workflow call already")


def test_two_people_keep_their_changes_and_nobody_loses_text(page, cluster, get):
    text = "description: one\nowner: ann\ntasks:\n  a: {run: 'true'}\n  b: {run: 'true'}\n"
    (cluster.folder / "job.yaml").write_text("\ufeff" + text, newline="\r\n")
    cluster.remora("apply", "job.yaml")
    address = cluster.url + "/editor/default/job"
    ann, bo = Editor(page).open(address), Editor(page.context.new_page()).open(address)

    # Ann's review is open when Bo saves, and his change is only a comment.
    ann.replace("one", "two")
    expect(ann.review().locator("ins")).to_have_text("description: two")
    bo.replace("b: {run: 'true'}", "b: {run: 'true'} # mine")
    bo.review()
    bo.save()
    ann.press("Save")
    expect(ann.dialog).to_contain_text("has saved version 2 meanwhile")
    expect(ann.dialog.locator("ins")).to_contain_text("# mine")
    assert versions(get, "job") == 2
    ann.press("Merge into my text")
    expect(ann.pane).to_contain_text("# mine")

    # Both change one line.
    bo.open(address).replace("one", "three")
    bo.review()
    bo.save()
    ann.review()
    ann.press("Merge into my text")
    expect(ann.problems).to_contain_text("you have both changed these lines")
    both = "<<<<<<< yours\ndescription: two\n=======\ndescription: three\n>>>>>>> theirs\n"
    ann.replace(both, "description: five\nname: other\n")
    expect(ann.problems).to_contain_text("to rename it, add renamed_from: job")
    ann.replace("name: other\n", "")

    # The master dies, the sign-in ends, and the tab is closed.
    cluster.kill_master()
    ann.press("Review and save")
    expect(page.locator("#trouble")).to_contain_text("does not answer")
    cluster.master()
    page.context.clear_cookies()
    ann.press("Review and save")
    expect(page.locator("#trouble")).to_contain_text("signed out")
    page.close()
    bo.page.goto(cluster.remora("sign-in"))
    bo.open(address).press("Restore")
    expect(bo.review().locator("ins")).to_have_text("description: five")

    # The reply to the save is lost.
    def lose_reply(route):
        route.fetch()
        route.abort()

    bo.page.route("**/save", lose_reply, times=1)
    bo.press("Save")
    expect(bo.dialog).to_contain_text("does not answer")
    bo.save()
    assert versions(get, "job") == 4
    assert source(get, "job", 4) == text.replace("one", "five").removesuffix("\n") + " # mine\n"
    assert "replaces what admin saved in the editor" in cluster.remora("apply", "job.yaml")


def test_a_workflow_from_git_with_files_and_includes_is_changed_only_on_purpose(page, cluster, get):
    repository = cluster.folder / "repo"
    (repository / "jobs").mkdir(parents=True)
    files = {
        "job.yaml": "include: common.yaml\nfiles: [jobs]\ntasks:\n  a: {extends: loud, run: jobs/a.sh}\n",
        "common.yaml": "templates:\n  loud: {env: {WORD: old}, retries: 0}\n",
        "jobs/a.sh": '#!/bin/sh\necho old $WORD $(ls jobs) > "$MARKS/said"\n',
        "jobs/blob": "\0",
    }
    for path, text in files.items():
        (repository / path).write_text(text)
    (repository / "jobs/a.sh").chmod(0o755)
    remote = "https://ci:s3cret@git.example/flows.git"
    for command in (["init", "-q"], ["remote", "add", "origin", remote], ["add", "."]):
        subprocess.check_call(["git", *command], cwd=repository)
    (repository / "scratch.yaml").write_text("tasks: {a: {assert: true}}")
    cluster.remora("apply", "repo")
    cluster.worker("w1")

    editor = Editor(page).open(cluster.url + "/editor/default/scratch")
    expect(page.locator("#from-git")).to_have_count(0)
    editor.open(cluster.url + "/editor/default/job")
    expect(page.locator("#from-git")).to_contain_text("job.yaml · https://git.example/flows.git")
    editor.pane.press("x")
    assert editor.text() == files["job.yaml"]
    expect(page.get_by_role("button", name="Review and save")).to_be_disabled()
    editor.press("Edit here anyway")
    expect(editor.review()).to_contain_text("Nothing has changed")
    editor.press("Go back")
    page.get_by_label("Settings of").select_option("a")
    expect(editor.field("retries")).to_have_attribute("placeholder", "0")

    file = page.get_by_label("File", exact=True)
    file.select_option("jobs/blob")
    expect(page.locator("#about-file")).to_contain_text("is not text")
    file.select_option("jobs/a.sh")
    expect(editor.pane).to_contain_text("echo old")
    editor.replace("old", "new")
    file.select_option("common.yaml")
    expect(page.locator("#about-file")).to_contain_text("own copy")
    editor.replace("retries: 0", "retries: many")
    expect(editor.problems).to_contain_text("common.yaml · Line 2")
    expect(page.locator(".cm-lintRange-error")).to_have_text("many")
    editor.replace("old}, retries: many", "loud}")
    editor.press("New file")
    editor.dialog.get_by_label("Path").fill("jobs/b.sql")
    editor.press("Add")
    editor.write("select 1")

    expect(editor.review().locator("h3")).to_contain_text(["common.yaml", "a.sh", "b.sql"])
    # The master refuses too, as it must if the workflow has come to be in git since the review.
    agreement = editor.dialog.get_by_label("Save here, although")
    agreement.evaluate("it => it.required = false")
    editor.press("Save")
    expect(editor.dialog).to_contain_text("job comes from git, so nothing was saved")
    agreement.check()
    editor.save()
    expect(page.locator(".heading")).to_contain_text("git.example")
    assert "s3cret" not in page.content()
    cluster.remora("trigger", "job", "--wait")
    assert lines(cluster.folder / "said") == ["new loud a.sh b.sql blob"]
    assert versions(get, "job") == 2


def test_a_trial_saves_nothing_and_counts_for_nobody(page, cluster, get):
    cluster.worker("w1")
    chat = {"kind": "connection", "type": "webhook", "with": {"url": "http://127.0.0.1:1/"}}
    cluster.apply("chat", chat)
    cluster.apply("child", {"alerts": "chat", "tasks": {"t": {"assert": False}}})
    cluster.apply("job", {"max_active_runs": 1, "tasks": {"t": {"approval": "Go?"}}})
    cluster.apply("next", {"after": "job", "tasks": {"t": {"assert": True}}})
    cluster.apply("waiter", {"tasks": {"t": {"wait_for": "job"}}})
    day = ["--date", "2025-03-04"]
    waiter = cluster.remora("trigger", "waiter", *day)
    editor = Editor(page).open(cluster.url + "/editor/default/job")
    head = "schedule: '* * * * * ?'\nalerts: chat\nparams: {word: a}\ntasks:\n"

    def start_trial():
        editor.press("Trial run")
        editor.dialog.get_by_label("Date").fill(day[1])
        editor.dialog.get_by_label("word").fill("b")
        editor.press("Start the trial")

    def runs(workflow):
        return json.loads(get(f"/api/v1/runs?workflow={workflow}"))["items"]

    editor.write(head + """  t: {run: 'echo $PARAM_WORD $REMORA_WORKFLOW >> "$MARKS/said"'}\n""")
    start_trial()
    expect(page.locator("#trial")).to_contain_text("succeeded")
    editor.write(head + "  t: {workflow: child}\n")
    start_trial()
    expect(page.locator("#trial")).to_contain_text("failed")
    assert lines(cluster.folder / "said") == ["b job"]
    assert (versions(get, "job"), runs("job"), runs("next")) == (1, [], [])
    assert len(runs("job%20(trial)")) == 2
    assert json.loads(get("/api/v1/alerts"))["items"] == []
    retried = cluster.remora("retry", "--state=failed", "--dry-run", "--json")
    assert json.loads(retried) == []
    assert "trial" not in get("/api/v1/workflows?archived=true")
    assert cluster.status(waiter)["tasks"][0]["state"] == "waiting"
    with page.context.expect_page() as opened:
        page.locator("#trial a").first.click()
    expect(opened.value.locator("h1")).to_contain_text("job (trial)")

    # No trial doubles a run that is under way, and that run does count.
    real = cluster.remora("trigger", "job", *day)
    wait_for("the question", lambda: cluster.status(real)["tasks"][0]["state"] == "waiting")
    start_trial()
    expect(editor.dialog).to_contain_text(f"run {real} is under way")
    cluster.remora("approve", real, "t")
    wait_for("the wait to end", lambda: cluster.status(waiter)["state"] == "succeeded")
    [after] = wait_for("the run that comes after", lambda: runs("next"))
    assert after["id"] > int(real)


@pytest.mark.slow
@pytest.mark.firefox
def test_each_plugin_has_a_form_and_a_workflow_is_renamed_and_brought_back(page, cluster, get):
    schema = json.loads(cluster.remora("schema"))["definitions"]["task"]["allOf"]
    settings = {
        it["if"]["properties"]["uses"]["const"]: it["then"]["properties"]["with"]["properties"]
        for it in schema
    }
    cluster.apply("job", {"tasks": {"t": {"assert": True}}})
    cluster.apply("other", {"tasks": {"t": {"assert": True}}})
    editor = Editor(page).open(cluster.url + "/editor/default/job")
    editor.write("tasks:\n" + "".join(f"  {it}: {{uses: {it}}}\n" for it in settings))
    names = page.locator("#fields > fieldset > * > :is(label, legend)")
    for plugin, keys in settings.items():
        page.get_by_label("Settings of").select_option(plugin)
        assert set(names.all_text_contents()) == set(keys), plugin

    editor.write("name: other\nrenamed_from: job\ntasks: {t: {assert: true}}\n")
    expect(editor.review()).to_contain_text("there is a workflow other already")
    editor.press("Go back")
    editor.replace("other", "daily")
    expect(editor.review()).to_contain_text("job gets this name")
    # It is archived while the review is open.
    cluster.remora("workflows", "delete", "job")
    editor.press("Save")
    expect(editor.dialog).to_contain_text("job is archived, so nothing was saved")
    editor.dialog.get_by_label("Bring this archived workflow back").check()
    editor.save()
    assert json.loads(get("/api/v1/workflows/default/daily"))["state"] == "enabled"
    assert versions(get, "daily") == 2
