"""Reading a task's log on its run's page."""

import re

import pytest
from playwright.sync_api import expect

from support import wait_for

pytestmark = pytest.mark.firefox


def until(mark):
    return f'until [ -e "$MARKS/{mark}" ]; do sleep 0.1; done'


def test_a_live_log_follows_again_at_its_end_and_stays_when_the_next_attempt_starts(page, cluster):
    cluster.worker("w1")
    first = f"seq 3000; {until('more')}; echo more; {until('last')}; echo last; {until('fail')}"
    script = f'if [ "$REMORA_ATTEMPT" = 1 ]; then {first}; exit 1; fi; echo again'
    cluster.apply("job", {"tasks": {"a": {"run": script, "retries": 1, "retry_delay": "0s"}}})
    page.goto(f"{cluster.url}/runs/{cluster.remora('trigger', 'job')}")
    log, footer = page.get_by_role("log"), page.locator("remora-log > p")
    last_row = log.locator("div").last
    expect(footer).to_contain_text("3,000 lines. Following.")

    log.press("Home")
    expect(log.locator("div").first).to_be_in_viewport()
    (cluster.folder / "more").touch()
    expect(footer).to_contain_text("3,001 lines. It is still being written.")
    expect(last_row).to_have_text("3000")
    log.press("End")
    expect(footer).to_contain_text("Following.")
    (cluster.folder / "last").touch()
    expect(last_row).to_have_text("last")
    expect(last_row).to_be_in_viewport()

    (cluster.folder / "fail").touch()
    expect(page.locator("h1")).to_contain_text("succeeded")
    expect(last_row).to_have_text("last")
    page.get_by_role("link", name="Go to the latest, attempt 2").click()
    expect(last_row).to_have_text("again")


def test_every_match_is_reached_and_opened_with_the_keyboard(page, cluster):
    cluster.worker("w1")
    script = r"""
        seq 15000 | sed '0~3s/$/ hit/'
        printf '%06000d far\n' 0; printf 'overwritten\rfinal\n'
        printf '\e[1mbold\e(B\e[m \e]8;;http://docs.invalid/\e\\link\e]8;;\a \e]0;title\a\e7\017end\n'
    """
    cluster.apply("job", {"tasks": {"a": {"run": script}, "b": {"needs": "a", "run": "echo b"}}})
    page.goto(f"{cluster.url}/runs/{cluster.remora('trigger', 'job')}?task=a")
    rows, search = page.get_by_role("log").locator("div"), page.get_by_label("Search the log")
    expect(rows.last).to_have_text("bold link end")
    expect(page.locator("h1")).to_contain_text("succeeded")

    search.fill("hit")
    expect(page.locator("remora-log")).to_contain_text("Found in 5,000 of 15,003 lines.")
    for button, first, last in [
        ("Earlier lines", 1002, 3001),
        ("Earlier lines", 1, 2000),
        ("Later lines", 2000, 3999),
    ]:
        page.get_by_role("button", name=button).press("Enter")
        expect(rows.first).to_have_text(f"{3 * first} hit")
        expect(rows.last).to_have_text(f"{3 * last} hit")
    search.press("Enter")
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    opened = page.locator(".lines > [aria-current]")
    expect(opened).to_have_text(f"{3 * 3998} hit")
    expect(opened).to_be_in_viewport()
    expect(search).to_have_value("")

    for hidden in ("far", "overwritten"):
        search.fill(hidden)
        expect(rows.locator("mark")).to_have_text([hidden])
        search.press("Enter")
        page.keyboard.press("Enter")
        expect(opened.locator("mark")).to_have_text(hidden)

    search.fill("hit")
    page.locator("#tasks").get_by_role("link", name="b", exact=True).click()
    expect(rows).to_have_text(["b"])
    expect(search).to_have_value("")


def test_a_long_stored_log_shows_its_end_first(page, cluster):
    cluster.worker("w1")
    cluster.apply("job", {"tasks": {"a": {"run": "seq -f %079g 100000; echo the cause"}}})
    cluster.remora("trigger", "job", "--wait")
    wait_for("its whole log", lambda: cluster.remora("logs", "1", "a").endswith("the cause"))
    held = []
    page.route(re.compile(f"from={1 << 20}$"), lambda route: held.append(route))

    page.goto(f"{cluster.url}/runs/1")
    last_row, footer = page.get_by_role("log").locator("div").last, page.locator("remora-log > p")
    expect(last_row).to_have_text("the cause")
    expect(footer.locator("span")).to_have_text("Reading…")
    wait_for("the next request", lambda: page.evaluate("1") and held)[0].continue_()
    expect(footer.locator("span")).to_have_text("100,001 lines.")
    expect(last_row).to_have_attribute("data-number", "100001")
