"""A form does only what it showed, whatever has happened since it was opened."""

from playwright.sync_api import expect

from support import lines, wait_for


def confirm(page, button, refusal):
    page.get_by_role("button", name=button).click()
    expect(page.get_by_role("alert")).to_contain_text(refusal)


def test_an_approval_covers_only_the_question_that_was_shown(page, cluster):
    cluster.worker("w1")
    count = {"run": 'echo x >> "$MARKS/n"; echo "n=$(wc -l < "$MARKS/n")" >> "$REMORA_OUTPUT"'}
    ask = {"needs": "count", "approval": "Delete {{ tasks.count.outputs.n }} rows?"}
    cluster.apply("job", {"tasks": {"count": count, "ask": ask}})
    run = cluster.remora("trigger", "job")

    def until_it_asks(question):
        wait_for(question, lambda: question in str(cluster.status(run)["tasks"][1]["waiting_for"]))

    until_it_asks("Delete 1 rows?")
    page.goto(f"{cluster.url}/runs/{run}/reject?task=ask")
    cluster.remora("reject", run, "ask", "--reason", "too soon")
    confirm(page, "Reject", "rejected by admin: too soon")

    page.goto(f"{cluster.url}/runs/{run}/approve?task=ask")
    expect(page.get_by_role("alert")).to_contain_text("does not wait for an approval")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    cluster.remora("retry", run)
    until_it_asks("Delete 1 rows?")

    recount = [["reject", run, "ask"], ["retry", run, "--from", "count"]]
    for commands, rows in [(recount, 2), ([["restart", run]], 3)]:
        page.goto(f"{cluster.url}/runs/{run}/approve?task=ask")
        for command in commands:
            cluster.remora(*command)
        until_it_asks(f"Delete {rows} rows?")
        confirm(page, "Approve", "has changed")
        expect(page.locator("main form")).to_contain_text(f"Delete {rows} rows?")
        assert cluster.history(run, "approved") == []
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("h1")).to_contain_text("succeeded")


def test_a_form_is_refused_once_a_colleague_has_changed_its_subject(page, cluster):
    cluster.worker("w1")
    workflow = {"tasks": {"load": {"run": 'test -e "$MARKS/mended"'}, "nap": {"sleep": "1h"}}}
    cluster.apply("job", workflow)
    run = cluster.remora("trigger", "job")

    def is_load(state):
        return cluster.status(run)["tasks"][0]["state"] == state

    wait_for("the failure", lambda: is_load("failed"))
    page.goto(f"{cluster.url}/runs/{run}/mark?task=load&state=skipped&reason=no+use")
    (cluster.folder / "mended").touch()
    cluster.remora("retry", run)
    wait_for("the success", lambda: is_load("succeeded"))
    confirm(page, "Mark", "load is now succeeded")
    assert is_load("succeeded")

    for generation, action in enumerate(["Restart", "Cancel"], 1):
        page.goto(f"{cluster.url}/runs/{run}/{action.lower()}")
        cluster.remora("restart", run)
        wait_for("the restart", lambda it=generation: cluster.status(run)["generation"] == it)
        confirm(page, action, "somebody has restarted it")
    assert (cluster.status(run)["state"], cluster.status(run)["generation"]) == ("running", 2)

    page.goto(f"{cluster.url}/workflows/default/job/trigger")
    cluster.apply("job", {**workflow, "params": {"drop_tables": True}})
    confirm(page, "Trigger", "has a new version")
    expect(page.locator("main form")).to_contain_text("drop_tables")


def test_declare_dead_releases_only_what_it_listed_also_under_a_name_that_is_taken(page, cluster):
    cluster.kill_master()
    cluster.master("--worker-lease=3s")
    cluster.apply("job", {"tasks": {"work": {"run": 'echo began >> "$MARKS/starts"; sleep 600'}}})

    def strand(starts):
        host = cluster.worker("w1")
        run = cluster.remora("trigger", "job")
        wait_for("the tasks", lambda: len(lines(cluster.folder / "starts")) == starts)
        host.kill_sshd()
        host.kill_worker()
        wait_for("the wait", lambda: cluster.history(run, "host_unreachable"))
        return run

    page.goto(f"{cluster.url}/runs/{strand(1)}")
    way_out = page.locator("#notices").get_by_role("link", name="Declare dead")
    expect(way_out).to_have_attribute("href", "/workers/w1/declare-dead")
    page.goto(cluster.url)
    page.get_by_role("link", name="Declare dead").click()
    expect(page.locator(".preview li")).to_have_text(["work of run 1, attempt 1"])
    expect(page.locator("main form")).to_contain_text("has finished there without reporting it")
    run = strand(3)
    confirm(page, "Declare it dead", "have changed")
    listed = ["work of run 1, attempt 2", "work of run 2, attempt 1"]
    expect(page.locator(".preview li")).to_have_text(listed)
    assert cluster.history(run, "unconfirmed_kill") == []

    cluster.worker("w1", host="new")
    page.goto(cluster.url)
    expect(page.locator("#person-list")).to_contain_text("an earlier worker with this name")
    page.get_by_role("link", name="Declare dead").click()
    expect(page.locator(".preview li")).to_have_text(listed)
    page.get_by_role("button", name="Declare it dead").click()
    wait_for("the restarts", lambda: len(lines(cluster.folder / "starts")) == 5)


def test_a_retry_or_a_restart_is_refused_once_a_colleague_has_done_the_work(page, cluster):
    cluster.worker("w1")
    pay = {"run": 'echo x >> "$MARKS/paid"; test -e "$MARKS/mended"'}
    cluster.apply("job", {"tasks": {"pay": pay}})
    run = cluster.remora("trigger", "job", "--date", "2025-05-01")

    def until_it_ends(run, state):
        wait_for(state, lambda: cluster.status(run)["state"] == state)

    until_it_ends(run, "failed")
    for action in ["Retry", "Restart"]:
        page.goto(f"{cluster.url}/runs/{run}/{action.lower()}")
        cluster.remora("retry", run)
        until_it_ends(run, "failed")
        confirm(page, action, "has changed")

    (cluster.folder / "mended").touch()
    cluster.remora("backfill", "job", "--from=2025-05-01", "--to=2025-05-01", "--rerun=failed")
    until_it_ends("2", "succeeded")
    confirm(page, "Restart", "run 2 is newer")
    page.goto(f"{cluster.url}/runs/{run}/retry")
    expect(page.locator("main form").get_by_role("link", name="2", exact=True)).to_be_visible()
    assert len(lines(cluster.folder / "paid")) == 4
