"""The Alerts page: why an alert was not sent, what to do about it, silences and tests."""

import json
from collections.abc import Callable

from clusters import Cluster
from playwright.sync_api import Page, expect

from support import wait_for


def test_an_unsent_alert_is_found_read_and_dealt_with(page: Page, cluster: Cluster) -> None:
    def deliveries() -> list[str]:
        return [alert["delivery"] for alert in json.loads(cluster.remora("alerts", "--json"))]

    def give_up(run: str) -> None:
        update = f"update alerts set queued_at = now() - interval '2 days' where run_id = {run}"
        cluster.ask("sql", statement=update)

    def after(action: Callable[[], object], *expected: str) -> None:
        action()
        wait_for(str(expected), lambda: deliveries() == list(expected))

    # A secret that is not set makes a long error.
    with_secret = {"url": {"secret": "a-rather-long-name-for-the-address-of-the-chat"}}
    cluster.apply("hook", {"kind": "connection", "type": "webhook", "with": with_secret})
    cluster.apply("job", {"alerts": "hook", "owner": "ada", "tasks": {"t": {"assert": False}}})
    after(lambda: cluster.remora("trigger", "job"), "failing")
    after(lambda: give_up("1"), "given_up")

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(cluster.url)
    page.locator("main a[href='/alerts?delivery=given_up']").click()
    error = page.locator("#alert-1 p", has_text="is not set")
    expect(error).to_contain_text("--namespace default")
    assert error.evaluate("it => it.scrollHeight <= it.clientHeight")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    # The form acts on the alert that it listed, and not on one that was given up since.
    page.get_by_role("link", name="Dismiss").click()
    after(lambda: cluster.remora("trigger", "job"), "failing", "given_up")
    after(lambda: give_up("2"), "given_up", "given_up")
    after(page.get_by_role("button", name="Dismiss").click, "given_up", "dismissed")
    page.get_by_role("link", name="Unsent").click()
    expect(page.locator("tr[id^=alert]")).to_have_count(1)
    page.get_by_role("link", name="Send again").click()
    after(page.get_by_role("button", name="Send again").click, "failing", "dismissed")

    page.get_by_role("link", name="Send a test").click()
    page.get_by_role("button", name="Send a test").click()
    expect(page.get_by_role("alert")).to_contain_text("is not set")

    page.goto(cluster.url + "/alerts")
    page.get_by_role("link", name="Silence", exact=True).click()
    page.get_by_label("Workflow").fill("jbo")
    page.get_by_label("Reason").fill("<b>upgrade</b>")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("jbo")
    page.get_by_label("Workflow").fill("job")
    after(lambda: page.keyboard.press("Enter"), "silenced", "dismissed")
    expect(page.locator("#silence-1")).to_contain_text("<b>upgrade</b>")
    page.get_by_role("link", name="End it").click()
    after(page.get_by_role("button", name="End it").click, "failing", "dismissed")
    expect(page.locator("#silence-1")).to_have_count(0)
