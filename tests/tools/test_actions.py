"""Each action of the pages has the effect of its command."""

import json

from playwright.sync_api import expect

from support import lines, wait_for

SAVES = """\
echo "from ${REMORA_SAVEPOINT:-nothing}"
trap 'echo here > "$REMORA_SAVEPOINT_REPLY"' USR1
while true; do sleep 0.1; done
"""


def do(page, link, button=None, **fields):
    page.locator("main").get_by_role("link", name=link, exact=True).first.click()
    for label, value in fields.items():
        page.get_by_label(label).fill(value)
    page.get_by_role("button", name=button or link).click()


def test_a_run_is_paused_approved_marked_restarted_and_cancelled(page, cluster):
    tasks = {"ask": {"approval": "Send it?"}, "nap": {"needs": "ask", "sleep": "1h"}}
    cluster.apply("job", {"tasks": tasks})
    run = cluster.remora("trigger", "job")
    title = page.locator("h1")

    page.get_by_role("link", name="Decide").click()
    page.get_by_role("link", name="Approve").click()
    expect(page.locator("form")).to_contain_text("“Send it?”")
    page.get_by_role("button", name="Approve").click()
    do(page, "Pause")
    expect(title).to_contain_text("paused")
    do(page, "Resume", Version="7")
    expect(page.get_by_role("alert")).to_contain_text("has no version 7")
    page.get_by_label("Version").fill("latest")
    page.get_by_role("button", name="Resume").click()

    expect(page.locator("#task h2")).to_have_text("nap")
    do(page, "Mark as…", "Mark", Reason="slept enough", Outputs="a=1\nb=x=y")
    expect(title).to_contain_text("succeeded")
    assert cluster.status(run)["tasks"][1]["outputs"] == {"a": "1", "b": "x=y"}

    do(page, "Restart")
    do(page, "Reject", Reason="not yet")
    expect(page.locator("#notices")).to_contain_text("rejected by admin: not yet")
    do(page, "Restart")
    do(page, "Cancel")
    expect(title).to_contain_text("cancelled")


def test_a_task_takes_a_savepoint_and_is_suspended_and_resumed(page, cluster):
    cluster.worker("w1")
    cluster.apply("job", {"tasks": {"copy": {"run": SAVES, "savepoint_signal": "USR1"}}})
    page.goto(f"{cluster.url}/runs/{cluster.remora('trigger', 'job')}")

    do(page, "Savepoint")
    expect(page.locator("#story")).to_contain_text("Savepoint taken")
    do(page, "Suspend")
    do(page, "Resume", Savepoint="there")
    expect(page.get_by_role("log")).to_contain_text("from there")


def test_a_retry_is_not_made_if_it_would_touch_more_than_was_shown(page, cluster):
    cluster.apply("job", {"tasks": {"a": {"assert": "false"}, "b": {"approval": "?"}}})
    run = cluster.remora("trigger", "job")
    page.goto(f"{cluster.url}/runs/{run}/retry")
    expect(page.locator(".preview li")).to_have_text(["a (failed)"])

    cluster.remora("reject", run, "b")
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_role("alert")).to_contain_text("has changed")
    expect(page.locator(".preview li")).to_have_text(["a (failed)", "b (failed)"])
    assert cluster.history(run, "retry_requested") == []


def test_a_form_does_what_it_shows_whatever_link_has_filled_it_in(page, cluster):
    tasks = {"each": {"for_each": [1, 2], "assert": "true"}, "nap": {"sleep": "1h"}}
    cluster.apply("job", {"tasks": tasks})
    run = cluster.remora("trigger", "job")

    page.goto(f"{cluster.url}/runs/{run}/cancel?task=nap")
    expect(page.locator("h1")).to_have_text("Cancel run 1 of job")
    page.goto(f"{cluster.url}/runs/{run}/retry?task=each")
    expect(page.locator(".preview")).to_contain_text("with all of its 2 items")
    page.goto(f"{cluster.url}/runs/{run}/mark?task=nap&force=1&reason=enough")
    page.get_by_label("Do not wait").uncheck()
    page.get_by_role("button", name="Mark").click()
    expect(page.locator("#story")).to_contain_text("enough")
    assert "not waited for" not in cluster.history(run, "marked")[0]["message"]


def test_the_trigger_form_keeps_each_parameters_type_and_text(page, cluster):
    defaults = {"n": 1, "on": False, "list": ["a"], "text": "\none\ntwo", "code": "010", "no": None}
    cluster.apply("job", {"params": defaults, "tasks": {"one": {"assert": "true"}}})
    page.goto(f"{cluster.url}/workflows/default/job")

    do(page, "Trigger")
    assert cluster.status("1")["params"] == defaults
    page.goto(f"{cluster.url}/workflows/default/job/trigger?param.n=two&date=2025-03-01")
    page.locator("[name='param.on']").select_option("true")
    page.get_by_label("list").fill('["b", "c"]')
    page.get_by_label("text").fill("x\ny")
    page.get_by_role("button", name="Trigger").click()
    expect(page.get_by_role("alert")).to_contain_text("parameter n")
    page.locator("[name='param.n']").fill("2")
    page.get_by_role("button", name="Trigger").click()
    expect(page.locator("h1")).to_contain_text("Run 2")
    status = cluster.status("2")
    assert status["params"] == {**defaults, "n": 2, "on": True, "list": ["b", "c"], "text": "x\ny"}
    assert status["date"] == "2025-03-01"


def test_a_workflow_is_backfilled_after_a_preview_and_switched_off(page, cluster):
    cluster.apply("job", {"schedule": "0 0 1 1 *", "tasks": {"nap": {"sleep": "1h"}}})
    page.goto(f"{cluster.url}/workflows/default/job")

    do(page, "Backfill", "Preview", From="2023-01-01", To="2024-12-31")
    page.get_by_label("From").fill("2022-01-01")
    page.get_by_role("button", name="Start 2 runs").click()
    expect(page.get_by_role("alert")).to_contain_text("has changed")
    assert cluster.remora("runs") == "no runs"
    page.get_by_role("button", name="Start 3 runs").click()
    do(page, "Cancel", "Cancel the backfill")
    expect(page.locator("tbody .badge")).to_have_text(["cancelled"] * 3)

    page.goto(f"{cluster.url}/workflows/default/job")
    for action, state in [("Disable", "disabled"), ("Enable", "enabled"), ("Archive", "archived")]:
        do(page, action)
        expect(page.get_by_role("link", name="Grid")).to_be_visible()
        assert json.loads(cluster.remora("workflows", "--archived", "--json"))[0]["state"] == state


def test_a_worker_is_drained_and_declared_dead(page, cluster):
    cluster.kill_master()
    cluster.master("--worker-lease=3s")
    host = cluster.worker("w1")
    work = {"run": 'echo began >> "$MARKS/starts"; sleep 600', "if_unreachable": "wait"}
    cluster.apply("job", {"tasks": {"work": work}})
    page.goto(f"{cluster.url}/workers")

    do(page, "Drain")
    expect(page.locator("tbody")).to_contain_text("draining")
    do(page, "Undrain")
    run = cluster.remora("trigger", "job")
    wait_for("the task", lambda: lines(cluster.folder / "starts"))
    host.kill_sshd()
    host.kill_worker()

    page.goto(cluster.url)
    expect(page.locator("#person-list")).to_contain_text("waits for the host of w1")
    page.get_by_role("link", name="Worker w1").click()
    expect(page.locator("tbody")).to_contain_text("work of run 1")
    do(page, "Declare dead", "Declare it dead")
    wait_for("the loss", lambda: cluster.history(run, "restarted"))


def test_the_retry_form_says_which_outcome_is_unknown(page, cluster):
    cluster.worker("w1")
    doubtful = {"run": 'echo REMORA_IN_DOUBT=true >> "$REMORA_OUTPUT"; exit 1'}
    cluster.apply("job", {"tasks": {"doubtful": doubtful, "plain": {"run": "exit 1"}}})
    run = cluster.remora("trigger", "job")
    wait_for("the failure", lambda: cluster.status(run)["state"] == "failed")

    page.goto(f"{cluster.url}/runs/{run}/retry")
    warning = "doubtful (failed): its outcome is unknown, so its work may be done twice"
    expect(page.locator(".preview li")).to_have_text([warning, "plain (failed)"])

    warning = "the outcome of doubtful is unknown, so work may be done twice"
    page.goto(f"{cluster.url}/matching-runs/retry?workflow=job")
    expect(page.locator(".preview li")).to_contain_text([warning])
    assert warning in cluster.remora("retry", "--workflow", "job", "--dry-run")
