"""The pages say what is so, and lead to the cure, on a cluster where much goes on at once.

The tests share the cluster. Each changes only workflows that no other reads, or puts them back.
"""

import re
from datetime import UTC, datetime, timedelta

import pytest
from busy import (
    INSTANT,
    LONG_WORKER,
    LONG_WORKFLOW,
    NAP,
    QUESTION,
    busy_cluster,
    listed,
    until_run,
    until_task,
)
from playwright.sync_api import expect

from support import wait_for


@pytest.fixture(scope="module")
def busy(harness):
    with busy_cluster(harness) as built:
        yield built


class Person:
    """A browser that is signed in on one of the masters."""

    def __init__(self, busy, page, name, master):
        busy.sign_in(page, name, master)
        self.page, self.url = page, busy.urls[master]

    def open(self, path, status=200):
        assert self.page.goto(self.url + path).status == status, path
        return self.page.locator("main")

    def follow(self, link):
        self.page.locator("main").get_by_role("link", name=link, exact=True).first.click()

    def press(self, button):
        self.page.locator("main").get_by_role("button", name=button, exact=True).click()

    def sees(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)


@pytest.fixture
def ann(busy, open_page):
    return Person(busy, open_page(), "ann", master=1)


def test_lists_retries_and_adoptions_are_told_as_they_were(busy, ann):
    page, runs = ann.page, busy.runs
    ann.open(f"/runs/{runs['lists']}")
    expect(page.locator(".node", has_text="per_city")).to_contain_text("1 of 40 failed")
    page.get_by_label("Search tasks").fill("PAULO são")
    page.keyboard.press("Enter")
    expect(page.locator("#tasks tbody .name")).to_have_text(["per_city[38]"])
    expect(page.locator("#tasks tbody .item")).to_have_text(["São Paulo"])

    main = ann.open(f"/runs/{runs['retries']}?task=optional")
    expect(page.locator("#run-actions a")).to_have_text(["Restart"])
    ann.follow("Retry task")
    expect(page.locator(".preview li")).to_have_text(["optional (failed)"])
    expect(main).not_to_contain_text("All that has failed")

    ann.open(f"/runs/{runs['adopted']}")
    ann.sees("#task", f"on w1, then {LONG_WORKER}")

    ann.open(f"/runs/{runs['queued']}/mark?task=load")
    ann.sees("main form", "Its items that have not ended are cancelled: 3 of 3.")
    expect(page.get_by_label("Do not wait")).to_have_count(0)

    busy.cluster.apply(
        "stubborn", {"tasks": {"t": {"run": "exit 1", "retries": 51, "retry_delay": "0s"}}}
    )
    run = busy.cluster.remora("trigger", "stubborn")
    ann.open(f"/runs/{run}")
    ann.follow("Show all 52 attempts")
    expect(page.locator(".attempts .name")).to_have_count(52)


def test_a_parent_leads_to_the_approval_below_it_and_its_pause_reaches_that_far(busy, ann):
    page, cluster = ann.page, busy.cluster
    top, middle, leaf = (busy.runs[name] for name in ("nested", "middle", "leaf"))
    ann.open(f"/runs/{top}")
    ann.sees("#notices", f"task ask of run {leaf} waits for an approval: {QUESTION}")
    ann.follow("Pause")
    ann.sees("main form", f"Its live sub-workflows are paused too: run {middle}.")
    ann.press("Pause")
    until_run(cluster, leaf, "paused")
    ann.follow("Go to the approval")
    ann.sees("#notices", f"It is paused with its parent, run {middle}")
    ann.follow("Approve")
    ann.sees("main form", f"The task succeeds. Nothing more starts until run {middle} is resumed.")
    ann.press("Approve")
    until_task(cluster, leaf, "purge", "queued")
    ann.follow(f"task inner of run {middle}")
    expect(page.locator("#task h2")).to_have_text("inner")

    # A worker has had the time to take the task, had it been free to.
    cluster.apply("bystander", {"tasks": {"t": {"run": "true"}}})
    until_run(cluster, cluster.remora("trigger", "bystander"), "succeeded")
    assert cluster.status(leaf)["tasks"][1]["attempts"] == []
    ann.open("/")
    expect(page.locator("#person-list .name", has_text=re.compile("middle|leaf"))).to_have_count(0)
    page.locator("#person-list li", has_text="nested").get_by_role("link", name="Resume").click()
    ann.press("Resume")
    expect(page.locator("h1")).to_contain_text("succeeded")


def test_a_form_says_what_a_pause_or_a_colleague_leaves_of_it(busy, ann):
    page, cluster, paused = ann.page, busy.cluster, busy.runs["paused"]
    ann.open(f"/runs/{paused}/retry")
    ann.sees("main form", f"Nothing more starts until run {paused} is resumed.")
    ann.open("/")
    expect(page.locator("#failed-list li", has_text=f"run {paused}").first).to_contain_text(
        "The run is paused"
    )

    deaf = {"run": 'trap "" TERM; touch "$MARKS/deaf"; sleep 600', "kill_grace": "10m"}
    cluster.apply("shared", {"tasks": {"bad": {"assert": "false"}, "deaf": deaf}})
    run = cluster.remora("trigger", "shared")
    wait_for("the task", (cluster.folder / "deaf").exists)
    for action, button, state in [
        ("pause", "Pause", "paused"),
        ("cancel", "Cancel the run", "cancelling"),
    ]:
        ann.open(f"/runs/{run}/{action}")
        cluster.remora(action, run)
        ann.press(button)
        expect(page.get_by_role("alert")).to_contain_text(f"it is already {state}")
        ann.open(f"/runs/{run}/{action}")
        expect(page.get_by_role("alert")).to_contain_text(f"run {run} is already {state}")
        expect(page.locator("main button")).to_have_count(0)
    ann.open("/")
    item = page.locator("#failed-list li", has_text="shared")
    expect(item).to_contain_text("The run is cancelling")
    expect(item.get_by_role("link", name="Retry")).to_have_count(0)
    ann.open(f"/runs/{run}")
    expect(page.locator("#run-actions a[href^='/runs/']")).to_have_text(["Restart"])


def test_archiving_lists_the_live_runs_and_cancels_only_those(busy, ann):
    page, cluster = ann.page, busy.cluster
    by_hand = cluster.remora("trigger", "history")
    ann.open("/workflows/default/history/archive")
    ann.sees(".preview h2", "It has 11 live runs")
    ann.sees(".preview", "backfill 2, with 10 live runs")
    expect(page.locator(".preview li", has_text="(queued)")).to_have_count(9)
    unlisted = cluster.remora("trigger", "history")
    page.get_by_label("Also cancel its live runs").check()
    ann.press("Archive")
    expect(page.get_by_role("alert")).to_contain_text("others are live")
    until_run(cluster, by_hand, "cancelled")
    assert cluster.status(unlisted)["state"] == "running"

    ann.open("/runs?backfill=2")
    expect(page.locator("#states a")).to_have_text(["10 cancelled"])
    ann.open("/backfills")
    expect(page.locator("#backfill-2 .meter")).to_have_text("0 of 10")
    expect(page.locator("#backfill-1 .badge")).to_have_text(["2 succeeded", "2 failed"])
    ann.open("/backfills/2/cancel")
    expect(page.get_by_role("alert")).to_contain_text("has already ended")

    ann.open("/workflows/default/history")
    ann.follow("List or cancel them")
    expect(page.locator(".preview li")).to_have_text([re.compile(f"^run {unlisted},")])
    ann.press("Cancel these runs")
    until_run(cluster, unlisted, "cancelled")


def test_ticks_have_their_backfills_and_say_what_is_disabled_excluded_or_follows(busy, ann):
    page, cluster = ann.page, busy.cluster
    outcomes = page.locator("tbody .badge")
    ann.open("/workflows/default/sales-load/ticks")
    expect(outcomes).to_have_text(["not run", "failed", "failed", "succeeded", "succeeded"])
    ann.sees("tbody tr:first-child", "6 ticks")
    ann.open("/workflows/default/sales-load/backfill?from=2024-01-01&to=2024-01-05")
    expect(page.locator(".preview li")).to_have_text(["2024-01-05 00:30:00 (Asia/Shanghai)"])
    page.locator("[name=to]").fill("2024-01-06")
    ann.press("Start 1 run")
    expect(page.get_by_role("alert")).to_contain_text("the list of runs has changed")
    expect(page.locator(".preview li")).to_have_count(2)
    assert len(listed(cluster, "sales-load")) == 4

    tick = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(hours=2)
    once = {"cron": f"{tick.minute} {tick.hour} * * *", "catchup": "none"}
    once |= {"start": tick.isoformat(), "end": tick.isoformat()}
    cluster.apply("missed", {"schedule": once, "tasks": INSTANT})
    ann.open("/")
    late = page.locator("#late-list li", has_text="missed")
    expect(late).to_contain_text("a tick was not run")
    cluster.remora("backfill", "missed", f"--from={tick.date()}", f"--to={tick.date()}", "--wait")
    page.reload()
    expect(late).to_have_count(0)
    assert "not run" not in cluster.remora("workflows", "ticks", "missed")

    cluster.apply("often", {"schedule": "* * * * * ?", "tasks": INSTANT})
    cluster.apply("feed", {"tasks": INSTANT})
    cluster.apply("digest", {"after": "feed", "tasks": INSTANT})
    ann.open("/workflows/default/digest/ticks")
    ann.sees(".meta", "After feed")
    ann.sees(".empty", "for which these have succeeded: feed")
    for name in ("often", "digest"):
        cluster.remora("workflows", "disable", name)
    cluster.remora("trigger", "feed", "--date", "2024-05-01")
    for name in ("digest", "often"):
        ann.open(f"/workflows/default/{name}/ticks")
        ann.sees("tbody tr:first-child", "the workflow was disabled")
    assert listed(cluster, "digest") == []
    ann.open("/workflows/default/follower/ticks")
    expect(outcomes).to_have_text(["succeeded"] * 2)

    yearly = {"cron": "0 0 1 1 *", "start": "2090-01-01", "exclude": ["2090-01-01"]}
    cluster.apply("yearly", {"schedule": yearly, "tasks": INSTANT})
    for path in ("/", "/workflows"):
        time = ann.open(path).locator("li, tr", has_text="yearly").locator("time")
        expect(time).to_have_attribute("datetime", re.compile("^2091-01-01"))
    expect(page.locator("tr", has_text="follower")).to_contain_text("After sales-load")
    assert "after sales-load" in cluster.remora("workflows")


def test_a_mistake_is_shown_where_it_can_be_mended(busy, ann, open_page):
    page, alert = ann.page, ann.page.get_by_role("alert")
    for search, name in [("übersicht", LONG_WORKFLOW), ("load Sales", "sales-load")]:
        ann.open(f"/workflows?search={search}")
        expect(page.locator("tbody .name")).to_have_text([name])

    ann.open("/runs?workflow=retires", status=404)
    expect(alert).to_contain_text("here is no workflow retires")
    page.get_by_label("Workflow", exact=True).fill("retries")
    ann.press("Filter")
    expect(page.locator("tbody .name")).to_have_text([f"Run {busy.runs['retries']}"])
    for query, words in [("since=soon", "since"), ("state=fine", "state cannot be fine")]:
        ann.open(f"/runs?{query}", status=400)
        expect(alert).to_contain_text(words)
        expect(page.get_by_label("Live since")).to_be_visible()
    ann.open("/runs/abc", status=400)
    expect(alert).to_contain_text("abc where the number of something belongs")

    ann.open(f"/workflows/default/{LONG_WORKFLOW}/trigger?param.regoin=cn&param.region=a%0Ab")
    expect(alert).to_contain_text("has no parameter regoin; did you mean region")
    expect(page.locator("[name='param.region']")).to_have_value("a\nb")
    ann.open("/workflows/default/sales-load/backfill?from=May&to=2024-01-05")
    expect(page.get_by_label("From")).to_have_value("May")

    ann.open("/settings?next=/backfills")
    page.get_by_label("Time zone", exact=True).fill("Asia/Shangai")
    ann.press("Save")
    expect(alert).to_contain_text("Asia/Shanghai")
    page.get_by_label("Time zone", exact=True).fill("Asia/Shanghai")
    ann.press("Save")
    expect(page.locator("h1")).to_have_text("Backfills")

    bo = Person(busy, open_page(), "bo", master=0)
    bo.open("/runs?workflow=daily")
    expect(bo.page.locator("tbody .name")).to_have_text([f"Run {busy.runs['sales']}"])
    expect(bo.page.locator("h1 a")).to_have_attribute("href", "/workflows/sales/daily")
    bo.open("/audit?workflow=daily")
    bo.sees("tbody", "sales/daily")
    bo.open(f"/audit?run={busy.runs['sales']}")
    bo.sees("tbody", f"run {busy.runs['sales']}")
    expect(bo.page.locator("tbody tr", has_not_text=f"run {busy.runs['sales']}")).to_have_count(0)


def test_what_the_overview_and_a_form_leave_out_is_a_click_away(busy, ann):
    page, cluster = ann.page, busy.cluster
    cluster.apply("crowd", {"tasks": {"ask": {"approval": "Go?"}, **NAP}})
    cluster.remora("backfill", "crowd", "--from=2024-01-01", "--to=2024-01-25", "--max-active=25")
    ann.open("/")
    page.locator("#person-list").get_by_role("link", name="Show more").click()
    expect(page.locator("#person-list li", has_text="crowd")).to_have_count(25)
    ann.open("/")
    page.locator("#more-runs").get_by_role("link", name="running").click()
    expect(page.locator("tbody tr", has_text="crowd")).to_have_count(25)

    ann.open("/workflows/default/crowd/backfill?from=2023-01-01&to=2023-12-31")
    page.get_by_text("and 165 more").click()
    expect(page.locator(".preview details li").last).to_have_text("2023-12-31 00:00:00 (UTC)")
    cluster.remora("cancel", "--workflow", "crowd")
