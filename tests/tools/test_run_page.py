"""The run page, as the person on call uses it."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support import lines, wait_for

GATED = """\
echo "$REMORA_WORKER" >> "$MARKS/starts"
echo "attempt $REMORA_ATTEMPT loads $PARAM_REGION"
printf '\\e[31mERROR\\e[0m row 7 is caf\\xc3'; sleep 1; printf '\\xa9\\n'
until [ -e "$MARKS/open" ]; do sleep 0.1; done
echo "rows=42" >> "$REMORA_OUTPUT"
"""


def node(page, name):
    return page.locator(".node", has=page.locator(f'text:text-is("{name}")'))


@pytest.mark.firefox(slow=False)
def test_sign_in_trigger_watch_a_worker_die_read_the_log_and_retry(visitor, cluster):
    page = visitor
    workers = {name: cluster.worker(name) for name in ("w1", "w2")}
    tasks = {
        "load": {"run": GATED},
        "check": {"needs": "load", "run": 'cat "$MARKS/mended"'},
        "publish": {"needs": "check", "run": 'echo published >> "$MARKS/published"'},
    }
    cluster.apply("sales", {"params": {"region": "eu"}, "tasks": tasks})

    page.goto(f"{cluster.url}/workflows")
    page.get_by_label("Token").fill("remora_guess")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    page.get_by_label("Token").fill(f" {cluster.token} ")
    page.keyboard.press("Enter")

    page.get_by_role("link", name="Trigger").click()
    page.get_by_label("region").fill("apac")
    page.get_by_role("button", name="Trigger").click()
    log = page.get_by_role("log")
    expect(log).to_contain_text("attempt 1 loads apac")
    expect(log).to_contain_text("ERROR row 7 is café")
    page.evaluate("window.isSamePage = true")

    (host,) = lines(cluster.folder / "starts")
    workers[host].kill_worker()
    expect(page.locator("#story strong")).to_have_text(["Worker lost", "Fenced", "Restarted"])
    expect(log).to_contain_text("attempt 2 loads apac")
    expect(page.get_by_label(f"Attempts on {host}").locator(".bar.lost")).to_have_count(1)
    (cluster.folder / "open").touch()
    expect(page.locator("h1")).to_contain_text("failed")
    expect(log).to_contain_text("No such file")

    node(page, "load").click()
    expect(page.locator("#task")).to_contain_text(re.compile(r"rows\s*42"))
    page.get_by_role("link", name="Attempt 1", exact=True).click()
    expect(log).to_contain_text("attempt 1 loads")
    page.keyboard.press("/")
    page.keyboard.type("error (")
    expect(page.locator("remora-log")).to_contain_text("Found in 0 of 2 lines")
    page.get_by_label("Search the log").fill("error")
    expect(log.locator("div")).to_have_text(["ERROR row 7 is café"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_text().startswith("attempt 1 loads apac\n")
    assert page.evaluate("window.isSamePage") and page.url.endswith("?task=load&attempt=1")

    (cluster.folder / "mended").touch()
    page.get_by_role("link", name="Retry", exact=True).click()
    expect(page.locator(".preview li")).to_have_text(
        ["check (failed)", "publish (upstream failed)"]
    )
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("h1")).to_contain_text("succeeded")
    assert len(lines(cluster.folder / "starts")) == 2
    assert lines(cluster.folder / "published") == ["published"]


def test_an_adoption_is_told_with_the_applications_link(page, cluster, get):
    plugins = ["--plugin-dir", str(Path(__file__).parent)]
    first = cluster.worker("w1", *plugins)
    cluster.apply("job", {"tasks": {"aggregate": {"uses": "folder"}}})
    page.goto(f"{cluster.url}/runs/{cluster.remora('trigger', 'job')}")
    expect(page.locator("#task").get_by_role("link", name="job-17")).to_be_visible()

    cluster.worker("w2", *plugins)
    first.kill_worker()
    adoption = page.locator("#story li", has_text="Adopted")
    link = adoption.get_by_role("link", name="Open the application")
    expect(link).to_have_attribute("href", "https://engine.invalid/jobs/17")
    (cluster.folder / "finished").touch()
    expect(page.get_by_label("Attempts on w2").locator(".bar.good")).to_have_count(1)
    expect(page.get_by_label("Attempts on w1").locator(".bar.adopted")).to_have_count(1)
    assert "remora_adoptions_total 1\n" in get("/metrics")


@pytest.mark.firefox
def test_a_long_log_is_read_around_a_match_and_stays_while_the_run_moves_on(page, cluster):
    cluster.worker("w1")
    noisy = 'seq 500; echo Traceback; seq 5000; until [ -e "$MARKS/open" ]; do sleep 0.1; done'
    cluster.apply("job", {"tasks": {"a": {"run": noisy}, "b": {"needs": "a", "run": "sleep 600"}}})
    page.goto(f"{cluster.url}/runs/{cluster.remora('trigger', 'job')}")
    rows = page.get_by_role("log").locator("div")
    expect(rows.last).to_have_attribute("data-number", "5501")

    page.get_by_label("Search the log").fill("traceback")
    (cluster.folder / "open").touch()
    expect(node(page, "b")).to_contain_text("running")
    rows.click()
    expect(rows.nth(502)).to_be_in_viewport()
    expect(rows.nth(500)).to_have_text("Traceback")
    page.get_by_role("button", name="Later lines").click()
    expect(rows.first).to_have_attribute("data-number", "2000")
    page.get_by_role("button", name="To the end").click()
    expect(rows.last).to_have_text("5000")


@pytest.mark.firefox
def test_the_graph_pans_and_zooms_and_stays_so_while_the_run_moves(page, cluster):
    tasks = {"ask": {"approval": "Go?"}, "then": {"needs": "ask", "sleep": "1h"}}
    cluster.apply("job", {"tasks": tasks})
    page.goto(f"{cluster.url}/runs/{cluster.remora('trigger', 'job')}?task=then")
    box = node(page, "ask").locator("rect").bounding_box
    start = box()

    page.mouse.move(start["x"] + 20, start["y"] + 20)
    page.mouse.down()
    page.mouse.move(start["x"] - 80, start["y"] + 20, steps=3)
    page.mouse.up()
    assert round(box()["x"] - start["x"]) == -100 and page.url.endswith("task=then")
    page.keyboard.press("+")
    zoomed = box()
    assert zoomed["width"] > 1.2 * start["width"]

    cluster.remora("approve", "1", "ask")
    expect(node(page, "ask")).to_contain_text("succeeded")
    assert box() == zoomed
    page.get_by_role("button", name="Fit").click()
    assert round(box()["x"]) == round(start["x"])


@pytest.mark.slow
def test_a_run_of_ten_thousand_tasks_shows_what_is_near_its_failure(page, cluster):
    tasks = {
        f"t{n}": {"needs": [f"t{n - 1}"] if n else [], "assert": "true"} for n in range(10_000)
    }
    tasks["t9000"]["assert"] = "false"
    cluster.apply("big", {"tasks": tasks})
    run = cluster.remora("trigger", "big")
    wait_for("its end", lambda: "failed" in cluster.remora("runs"), pause=0.5)

    page.goto(f"{cluster.url}/runs/{run}")
    expect(page.locator("#graph")).to_contain_text("The 200 nearest of 10000 tasks")
    expect(node(page, "t9000")).to_be_in_viewport()
    page.get_by_label("Search tasks").fill("t1234")
    page.keyboard.press("Enter")
    page.locator("#tasks").get_by_role("link", name="t1234").click()
    expect(node(page, "t1234")).to_be_in_viewport()


def test_a_large_graph_is_whole_on_request(page, cluster):
    cluster.apply("wide", {"tasks": {f"t{n}": {"sleep": "1h"} for n in range(401)}})
    page.goto(f"{cluster.url}/runs/{cluster.remora('trigger', 'wide')}")
    expect(page.locator(".node")).to_have_count(200)
    page.get_by_role("link", name="Show all").click()
    expect(page.locator(".node")).to_have_count(401)


@pytest.mark.firefox
def test_a_page_says_when_it_is_stale_and_ends_with_its_token(visitor, cluster):
    token = cluster.remora("token", "create", "ann", "--role", "viewer")
    cluster.apply("job", {"tasks": {"wait": {"sleep": "1h"}}})
    run = cluster.remora("trigger", "job")
    visitor.goto(cluster.remora("sign-in", "--token", token) + f"&next=/runs/{run}")
    expect(visitor.locator("#notices")).to_contain_text("wait waits for its sleep to end")
    expect(visitor.get_by_role("link", name="Cancel")).to_have_count(0)

    cluster.kill_master()
    expect(visitor.get_by_role("status")).to_contain_text("may be out of date")
    cluster.master()
    expect(visitor.get_by_role("status")).to_be_hidden()
    cluster.remora("token", "revoke", "ann")
    expect(visitor.get_by_role("heading", name="Sign in")).to_be_visible()
