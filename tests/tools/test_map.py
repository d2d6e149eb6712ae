"""The map of workflows, the cascades that start from it, and a workflow's grid and versions."""

import json
import re

import pytest
from playwright.sync_api import expect

from support import wait_for

CHECK = {"tasks": {"check": {"assert": "true"}}}
DATE = "2024-03-01"


def ended(cluster, run, state="succeeded"):
    wait_for(f"run {run} to be {state}", lambda: cluster.status(run)["state"] == state, 120)
    return run


def states(cluster, date=DATE):
    found = json.loads(cluster.remora("map", "--date", date, "--json"))["workflows"]
    runs = {it["workflow"]: it["runs"] for it in found}
    return {name: it and (it["counts"], it["stale"]) for name, it in runs.items()}


def test_the_map_shows_a_date_and_a_cascade_from_it_rebuilds_what_it_listed(page, cluster):
    cluster.apply("orders", {**CHECK, "shared_with": ["sales"]})
    cluster.apply("revenue", {**CHECK, "after": ["orders"]})
    cluster.apply("part", CHECK)
    cluster.apply("board", {"after": ["revenue"], "tasks": {"call": {"workflow": "part"}}})
    yesterday = {"wait_for": {"workflow": "ledger", "date": "{{ run.date | shift('-1d') }}"}}
    cluster.apply("ledger", {"tasks": {"before": yesterday}})
    noon = {"assert": "'T12' not in run.scheduled_at | string"}
    cluster.apply(
        "twice", {"schedule": "0 6,12 1 3 *", "starts_disabled": True, "tasks": {"check": noon}}
    )
    forecast = {"name": "forecast", "after": ["default/orders"], **CHECK}
    (cluster.folder / "forecast.json").write_text(json.dumps(forecast))
    cluster.remora("apply", "forecast.json", "--namespace", "sales")
    cluster.remora("backfill", "twice", "--from", DATE, "--to", DATE)
    cluster.remora("trigger", "orders", "--date", DATE)
    fresh, stale = ({"succeeded": 1}, 0), ({"succeeded": 1}, 1)
    built = dict.fromkeys(["orders", "revenue", "board", "part", "sales/forecast"], fresh)
    built |= {"ledger": None, "twice": ({"succeeded": 1, "failed": 1}, 0)}
    wait_for("the date's runs", lambda: states(cluster) == built, 120)
    ended(cluster, cluster.remora("trigger", "orders", "--date", DATE))
    behind = dict.fromkeys(["revenue", "board", "sales/forecast"], stale)
    wait_for("stale runs", lambda: states(cluster) == built | behind)
    assert set(states(cluster, "2024-03-02").values()) == {None}

    page.get_by_role("link", name="Map", exact=True).click()
    page.locator("#stale-dates").get_by_role("link", name=f"{DATE} (3)").click()
    expect(page.locator("#workflows .name")).to_have_text(["board", "revenue", "sales/forecast"])
    page.get_by_role("link", name="All 7").click()
    expect(page.locator(".node")).to_have_count(7)
    expect(page.locator(".edges path")).to_have_count(4)
    expect(page.locator(".node.bad")).to_contain_text("failed · 1/2")
    expect(page.locator("#workflows .name").first).to_have_text("twice")
    page.locator(".node", has_text="revenue").click()
    expect(page.locator("#chosen")).to_contain_text(f"built on orders for {DATE}, which has run")

    # The form lists two runs, and a colleague rebuilds one of them.
    page.get_by_role("link", name="Rebuild what is stale").click()
    expect(page.locator(".preview li")).to_have_text([re.compile("revenue"), re.compile("board")])
    revenue = page.locator(".preview li a").first.inner_text()
    cluster.remora("restart", revenue)
    wait_for("its rebuild", lambda: states(cluster)["revenue"] == fresh)
    page.get_by_role("button", name="Start the cascade").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("the runs to rebuild have changed")
    expect(page.locator(".preview li")).to_have_text([re.compile("board")])
    page.get_by_role("button", name="Start the cascade").press("Enter")
    expect(page.locator("#fresh")).to_have_text("1 of 1")
    assert states(cluster) == built | {"sales/forecast": stale}

    page.goto(f"{cluster.url}/map?date={DATE}&workflow=orders")
    page.get_by_role("link", name="Run this date again").click()
    expect(page.locator(".preview")).to_contain_text("3 runs will be rebuilt")

    # Another team sees the name of what it depends on, and neither its state nor what else needs it.
    token = cluster.remora("token", "create", "bo", "--role", "viewer", "--namespace", "sales")
    cluster.env["REMORA_TOKEN"] = token
    assert states(cluster) == {"orders": None, "sales/forecast": stale}
    page.goto(cluster.remora("sign-in"))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{cluster.url}/map?date={DATE}&workflow=orders")
    expect(page.locator("#chosen")).to_contain_text("in another namespace")
    assert not re.search("revenue|board|Rebuild", page.locator("main").inner_text())
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.slow
def test_a_map_of_2000_workflows_draws_the_troubled_ones_and_finds_any_other(page, cluster):
    def document(number):
        needs = {number // 2, number * 7 // 10} if number % 100 else set()
        after = {"after": [f"w{it:04}" for it in sorted(needs)]} if needs else {}
        tasks = {"check": {"assert": str(number != 1500).lower()}}
        return json.dumps({"name": f"w{number:04}", **after, "tasks": tasks})

    for part in range(4):
        documents = map(document, range(part * 500, part * 500 + 500))
        (cluster.folder / "many.yaml").write_text("\n---\n".join(documents))
        cluster.remora("apply", "many.yaml")
    ended(cluster, cluster.remora("trigger", "w1500", "--date", DATE), "failed")

    page.goto(f"{cluster.url}/map?date={DATE}")
    expect(page.locator("#workflows .name").first).to_have_text("w1500")
    expect(page.locator("#workflows .name")).to_have_count(50)
    expect(page.locator(".node.bad")).to_be_in_viewport()
    assert page.locator(".node").count() <= 150
    page.keyboard.type("/w1999\n")
    page.locator("#workflows .name", has_text="w1999").press("Enter")
    expect(page.locator(".node[aria-current]")).to_contain_text("w1999")
    expect(page.locator("#chosen")).to_contain_text("w0999")
    assert len(page.content()) < 300_000


def longest_seconds(page):
    number, unit = re.search(r"Longest ([\d.]+)(m?s)", page.locator(".grid").inner_text()).groups()
    return float(number) / (1000 if unit == "ms" else 1)


def test_the_grid_and_the_changes_tell_what_has_happened(page, cluster):
    cluster.worker("w1", has_ssh=False)
    cluster.apply("part", {"tasks": {"nap": {"sleep": "1s"}}})
    script = [f"# line {number}" for number in range(450)]
    (cluster.folder / "job.sh").write_text("\n".join(script))
    flaky = {"run": "[ $REMORA_ATTEMPT = 3 ] || ! sleep 0.5", "retries": 2}
    tasks = {
        "flaky": flaky,
        "each": {"run": "sleep 1", "for_each": ["a", "b"]},
        "call": {"workflow": "part"},
        "old": {"run": "[ -e $MARKS/mended ]"},
    }
    schedule = {"cron": "0 0 * 1-2 *", "timezone": "Asia/Shanghai"}
    sales = {"schedule": schedule, "starts_disabled": True, "files": ["job.sh"]}
    cluster.apply("sales", {**sales, "tasks": tasks})
    failed = ended(cluster, cluster.remora("trigger", "sales", "--date", "2024-03-01"), "failed")
    grid = f"{cluster.url}/workflows/default/sales"
    for task in ["flaky", "each", "call"]:
        page.goto(f"{grid}?task={task}")
        assert longest_seconds(page) >= 1, task
    expect(page.locator(".flaky")).to_have_attribute("title", re.compile("2 failed attempts"))

    # Only the script changes, and then a task is renamed and older days are backfilled.
    script[400] = "echo changed"
    (cluster.folder / "job.sh").write_text("\n".join(script))
    cluster.apply("sales", {**sales, "tasks": tasks})
    cluster.apply("sales", {**sales, "tasks": {"new": {"assert": "true"}}})
    days = ["--from", "2024-01-01", "--to", "2024-02-09", "--max-active", "10"]
    cluster.remora("backfill", "sales", *days, "--wait")
    page.goto(grid)
    expect(page.locator(".whole .chip").last).to_have_attribute("href", f"/runs/{failed}")
    expect(page.locator("tbody tr", has=page.locator(".chip.bad"))).to_contain_text("old removed")
    page.get_by_role("link", name="Older runs").click()
    expect(page.locator(".whole .chip")).to_have_count(11)
    expect(page.locator(".dates span").first).to_contain_text("Jan 1")

    page.goto(grid)
    page.locator(".versions a").click()
    expect(page.locator(".source ins")).to_contain_text(['"new"', "echo changed"])
    page.get_by_label("to version").fill("2")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".source > *")).to_have_count(10)
    expect(page.locator(".source del")).to_have_text("# line 400")
    expect(page.locator(".source ins")).to_be_in_viewport()

    # The time between the failure and the retry is left out.
    def milliseconds(run, start, end):
        return page.evaluate("([a, b]) => Date.parse(b) - Date.parse(a)", [run[start], run[end]])

    before = cluster.status(failed)
    (cluster.folder / "mended").touch()
    cluster.remora("retry", failed)
    after = cluster.status(ended(cluster, failed))
    reruns = after["reruns"]
    assert reruns["earlier_ms"] == pytest.approx(
        milliseconds(before, "started_at", "ended_at"), abs=1
    )
    ran = reruns["earlier_ms"] + milliseconds(after | reruns, "started_at", "ended_at")
    page.goto(f"{cluster.url}/runs/{failed}")
    took = page.locator(".meta div", has_text="Took").locator("dd").inner_text()
    parts = re.findall(r"([\d.]+)(m|s)", took)
    shown = sum(float(number) * (60 if unit == "m" else 1) for number, unit in parts)
    assert shown == pytest.approx(ran / 1000, abs=0.1 if shown < 10 else 1.01)
