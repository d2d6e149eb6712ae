"""What holds for every page."""

import json
import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from support import free_port, wait_for

MARKUP = """"'></textarea><img src=x id=injected><script>window.injected = 1</script>"""


@pytest.mark.firefox
def test_standalone_prints_a_link_that_signs_in_to_empty_pages_with_advice(visitor, cluster):
    env = {name: value for name, value in cluster.env.items() if not name.startswith("REMORA_")}
    env |= {"HOME": str(cluster.folder), "XDG_DATA_HOME": str(cluster.folder)}
    flags = ["--listen", "127.0.0.1:0"]
    server = cluster.start("standalone", cluster.binary, "standalone", *flags, env=env, stop=15)
    link = wait_for("its link", lambda: re.search(r"http\S+code=\w+", server.log.read_text()))

    visitor.goto(link[0])
    expect(visitor.locator(".empty")).to_contain_text("remora apply")
    for key, advice in [
        ("w", "remora apply"),
        ("r", "trigger"),
        ("p", "kind: pool"),
        ("b", "Backfill"),
    ]:
        visitor.wait_for_load_state()
        with visitor.expect_navigation():
            visitor.keyboard.type(f"g{key}")
        expect(visitor.locator(".empty")).to_contain_text(advice)


def test_every_link_opens_and_users_text_stays_text(page, cluster):
    cluster.worker("w1", "--label", f"zone={MARKUP}")
    hook = {"url": f"http://127.0.0.1:{free_port()}/"}
    cluster.apply("hook", {"kind": "connection", "type": "webhook", "with": hook})
    tasks = {
        "汇总": {
            "for_each": [MARKUP],
            "run": 'echo "$PARAM_TEXT"; echo "text=$PARAM_TEXT" >> "$REMORA_OUTPUT"',
        },
        "gate": {"needs": "汇总", "assert": {"that": "false", "message": MARKUP}},
        "ask": {"approval": MARKUP},
    }
    workflow = {"description": MARKUP, "params": {"text": MARKUP}, "tasks": tasks}
    cluster.apply("订单", {**workflow, "description": "An older one"})
    cluster.apply("订单", {**workflow, "alerts": {"connection": "hook", "events": ["failed"]}})
    first, _ = (cluster.remora("trigger", "订单") for _ in range(2))
    cluster.remora("reject", first, "ask", "--reason", MARKUP)
    wait_for("an alert", lambda: "订单" in cluster.remora("alerts"))

    requested, seen, with_text, waiting = [], set(), set(), ["/"]
    page.on("request", lambda request: requested.append(request.url))
    while waiting:
        link = waiting.pop()
        url = urlsplit(link)
        kind = (url.path, *re.findall(r"task=[^&]*|diff", url.query))
        if kind in seen or url.path.endswith("/download") or url.path.startswith("/language"):
            continue
        seen.add(kind)
        assert page.goto(cluster.url + link).status == 200, link
        expect(page.get_by_text("Reading…")).to_have_count(0)
        assert page.locator("#injected").count() == 0 and not page.evaluate("window.injected"), link
        if MARKUP in page.locator("main").text_content():
            with_text.add(url.path.split("/")[1])
        waiting += page.eval_on_selector_all(
            "a[href^='/']", "all => all.map(a => a.getAttribute('href'))"
        )

    assert with_text == {"", "workflows", "runs", "workers", "alerts", "audit"}
    assert all(url.startswith(cluster.url) for url in requested)


def test_the_overview_has_what_failed_is_late_is_stuck_or_needs_a_person(page, cluster):
    workflows = {
        "fine": {"tasks": {"nap": {"sleep": "1h"}}},
        "broken": {"params": {"ok": False}, "tasks": {"gate": {"assert": "params.ok"}}},
        "slow": {"deadline": "1s", "tasks": {"nap": {"sleep": "1h"}}},
        "stranded": {"tasks": {"train": {"run": "true", "worker": {"gpu": "a100"}}}},
        "asking": {"tasks": {"ask": {"approval": "Send it?"}}},
    }
    for name, workflow in workflows.items():
        cluster.apply(name, workflow)
    runs = {name: cluster.remora("trigger", name) for name in workflows}

    expect(page.locator(".tile strong")).to_have_text(["1", "1", "1", "1", "0"])
    lists = {"person": "Send it?", "failed": "broken", "late": "slow", "stuck": "gpu=a100"}
    for name, text in lists.items():
        expect(page.locator(f"#{name}-list")).to_contain_text(text)

    cluster.remora("mark", runs["broken"], "gate", "succeeded", "--reason", "checked")
    for name in ("slow", "stranded", "asking"):
        cluster.remora("cancel", runs[name])
    expect(page.locator("main")).to_contain_text("Nothing needs you")


def test_the_overview_is_not_calm_while_a_failure_or_a_barren_schedule_hides(page, cluster):
    nap = {"nap": {"sleep": "1h"}}
    cluster.apply("doomed", {"tasks": {**nap, "gate": {"assert": "false"}}})
    cluster.remora("trigger", "doomed")
    for overlap in ("skip", "replace"):
        schedule = {"cron": "* * * * * ?", "overlap": overlap}
        cluster.apply(overlap, {"schedule": schedule, "tasks": nap})
    daily = {"schedule": "0 0 1 1 *", "tasks": {"gate": {"assert": "run.date < '2025'"}}}
    cluster.apply("daily", daily)
    cluster.remora("trigger", "daily")
    cluster.remora("backfill", "daily", "--from", "2024-01-01", "--to", "2024-01-01", "--wait")

    page.reload()
    expect(page.locator("#failed-list .name")).to_contain_text(["doomed", "daily"])
    expect(page.locator("#failed-list")).not_to_contain_text("A later run has succeeded")
    expect(page.locator("#late-list")).to_contain_text("a tick was not run")
    expect(page.locator("#late-list")).to_contain_text("replaced by the next")


@pytest.mark.firefox
def test_a_workflow_is_found_with_its_grid_its_changes_and_its_ticks(page, cluster):
    tasks = {"first": {"assert": "true"}, "second": {"assert": "run.date != '2024-01-01'"}}
    sales = {"schedule": "0 12 1 1 *", "tasks": tasks}
    cluster.apply("other", sales)
    cluster.apply("sales", {**sales, "description": "Orders"})
    cluster.apply("sales", {**sales, "description": "Revenue by region"})
    cluster.remora("backfill", "sales", "--from", "2023-01-01", "--to", "2025-01-01")

    page.goto(f"{cluster.url}/workflows")
    page.keyboard.type("/REVENUE\n")
    expect(page.locator("tbody .name")).to_have_text(["sales"])
    page.get_by_role("link", name="sales").click()
    expect(page.get_by_role("link", name="second in run 3: succeeded")).to_be_visible()
    expect(page.locator("tbody .chip.bad")).to_have_attribute("href", "/runs/2?task=second")
    expect(page.locator(".durations rect")).to_have_count(3)

    page.get_by_role("link", name="Source and versions").click()
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".source del")).to_contain_text("Orders")
    expect(page.locator(".source ins")).to_contain_text("Revenue")

    page.get_by_role("link", name="Ticks").click()
    expect(page.locator("tbody time").last).to_have_text("Jan 1 2023, 12:00:00")
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.get_by_title("Theme, time zone and keys").click()
    page.get_by_label("Dark").check()
    page.get_by_label("Time zone", exact=True).fill("Asia/Kolkata")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("tbody time").last).to_have_text("Jan 1 2023, 17:30:00")
    expect(page.locator("body")).not_to_have_css("background-color", light)


def test_messages_link_the_runs_that_they_name_and_give_times_in_the_readers_zone(
    page, cluster, get
):
    hook = {"url": f"{cluster.url}/no-such-hook"}
    cluster.apply("hook", {"kind": "connection", "type": "webhook", "with": hook})
    alerts = [{"connection": "hook", "events": ["failed", "late", "tick_skipped"]}]
    cluster.apply("leaf", {"tasks": {"ask": {"approval": True}}})
    cluster.apply("middle", {"tasks": {"inner": {"workflow": "leaf"}}})
    call = {"call": {"workflow": "middle"}}
    cluster.apply("top", {"alerts": alerts, "deadline": "1s", "tasks": call})
    run = cluster.remora("trigger", "top")
    wait_for("the deadline", lambda: cluster.history(run, "late"))
    wait_for("the question", lambda: "leaf" in cluster.remora("runs"))
    wait_for("its task", lambda: cluster.status("3")["tasks"][0]["state"] == "waiting")
    cluster.remora("reject", "3", "ask", "--reason", "cannot run 1 more")
    wait_for("the failure", lambda: cluster.status(run)["state"] == "failed")
    reason = "call: run 2 failed: inner: run 3 failed: ask: rejected by admin: cannot run 1 more"
    assert cluster.status(run)["reason"] == reason
    assert json.loads(get("/api/v1/alerts"))["items"][0]["message"] == reason

    for path in ("/", "/runs", "/runs/1", "/alerts"):
        page.goto(cluster.url + path)
        links = page.locator("main p", has_text=reason).get_by_role("link")
        expect(links).to_have_text(["2", "3"])
        expect(links.last).to_have_attribute("href", "/runs/3")

    schedule = {"cron": "* * * * * ?", "overlap": "skip"}
    nap = {"nap": {"sleep": "1h"}}
    cluster.apply("busy", {"alerts": alerts, "schedule": schedule, "tasks": nap})
    wait_for("a skipped tick", lambda: "tick_skipped" in cluster.remora("alerts"))
    cluster.remora("workflows", "disable", "busy")
    cluster.apply("hourly", {"schedule": "0 * * * *", "tasks": nap})
    cluster.apply("report", {"tasks": {"wait": {"wait_for": "hourly"}}})
    report = cluster.remora("trigger", "report", "--date", "2025-05-01")
    page.context.add_cookies([{"name": "remora_zone", "value": "Asia/Tokyo", "url": cluster.url}])
    for path, message in [
        ("/alerts", "it was due at"),
        ("/alerts", "not run"),
        (f"/runs/{report}", "there is no run for"),
    ]:
        page.goto(cluster.url + path)
        time = page.locator("main p", has_text=message).locator("time").first
        expect(time).to_have_attribute("datetime", re.compile(r"\+09:00$"))
