"""Walks every page of a busy cluster: in Chinese, behind nginx under a path, and on a phone."""

import re
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urljoin, urlsplit

import pytest
from busy import QUESTION, busy_cluster, listed, until_run, until_task
from playwright.sync_api import expect
from proxies import public_url, start_nginx

from support import REPOSITORY, wait_for

PHONE, LAPTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}
# What the cluster's users have written, and nginx's answer to an alert. These stay as they are.
USERS_TEXT = [QUESTION, "Go on?", "São Paulo", "Übersicht der Umsätze", "Not Found"]
STATES = {"succeeded", "failed", "running", "waiting", "pending", "cancelled", "online"}
# Files, and addresses that only redirect.
NOT_PAGES = re.compile(r"/(api|assets|healthz|readyz|metrics|language|sign-in/)|/runs/[^/]+/tasks/")


def test_every_text_has_its_chinese():
    script = REPOSITORY / "scripts/untranslated"
    checked = subprocess.run([script], capture_output=True, text=True, check=False)
    assert (checked.stdout, checked.stderr, checked.returncode) == ("", "", 0)


def page_routes():
    """From the table that has every route, so that a new page cannot be left out of the walk."""
    table = (REPOSITORY / "tests/scenarios/access/routes.rs").read_text()
    routes = re.findall(r"^ +GET +(/[^\s?]*)", table, re.MULTILINE)
    return {route for route in routes if not NOT_PAGES.match(route)}


def route_of(path, routes):
    fitting = (it for it in routes if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", it), path))
    return min(fitting, key=lambda route: route.count("{"), default=path)


def kind_of(address, routes):
    """One page of each kind is opened, since the others differ only in their subject."""
    url = urlsplit(address)
    route = route_of(url.path, routes)
    action = url.path.rsplit("/")[-1] if route.endswith("{action}") else ""
    return route, action, *sorted({"diff", "version", "backfill"} & set(parse_qs(url.query)))


def english_in(texts, catalogue):
    # What a worker says that its host lacks depends on the host.
    for text in (it for it in texts if not it.startswith("缺少 ")):
        for quoted in USERS_TEXT:
            text = text.replace(quoted, "…")
        has_sentence = re.search(r"(?<![\w./-])[A-Za-z]+ [A-Za-z]{2,}(?![\w./=-])", text)
        # A single word in lower case may be a name or a key.
        is_ours = text in STATES or (text in catalogue and not text.islower())
        if has_sentence or is_ours:
            yield f"in English: {text}"


def keyboard_faults(page):
    page.evaluate("faults.beginTabbing()")
    # Some stops are no controls, such as the parts of a date or a box that scrolls.
    for round_number in range(12):
        if not (left := page.evaluate("faults.stopsLeft()")):
            break
        # In the editor's text Tab indents, unless it follows Escape.
        keys = ["Escape", "Tab"] if page.locator(".cm-editor").count() else ["Tab"]
        for key in keys * (left + round_number):
            page.keyboard.press(key)
    return page.evaluate("faults.ofKeyboard()")


def fill_the_other_pages(cluster, url):
    """Makes what the busy cluster lacks. Returns the pages for that, and those that no link leads to."""
    # Our nginx refuses it.
    hook = {"url": urljoin(url, "/hook")}
    cluster.apply("on-call", {"kind": "connection", "type": "webhook", "with": hook})
    cluster.apply("office", {"kind": "calendar", "holidays": ["2024-01-01"]})
    alerts = [{"connection": "on-call", "events": ["failed"]}]
    cluster.apply("alerting", {"alerts": alerts, "tasks": {"check": {"assert": "false"}}})
    failed = cluster.remora("trigger", "alerting")
    wait_for("an alert", lambda: "alerting" in cluster.remora("alerts"))
    cluster.remora("alerts", "silence", "--for=24h", "--reason=搬迁", "--workflow=history")
    cluster.remora("var", "set", "bucket", "s3://" + "sales-" * 20)
    cluster.remora("grant", "set", "admin", "--group=platform", "--everywhere")

    # Its rebuild of `gated` waits for ever, so it can still be cancelled.
    cluster.apply("source", {"tasks": {"check": {"assert": "true"}}})
    cluster.apply("gated", {"after": "source", "tasks": {"ask": {"approval": QUESTION}}})
    source = cluster.remora("trigger", "source", "--date=2024-01-01")
    gated = str(wait_for("the run after it", lambda: listed(cluster, "gated"))[0]["id"])
    until_task(cluster, gated, "ask", "waiting")
    cluster.remora("approve", gated, "ask")
    until_run(cluster, gated, "succeeded")
    source = cluster.remora("trigger", "source", "--date=2024-01-01")
    until_run(cluster, source, "succeeded")
    cluster.remora("retry", source, "--cascade")
    return [
        "/cascades/1",
        f"/runs/{source}/cascade",
        "/map?date=2024-01-01&workflow=source",
        "/runs?state=failed",
        "/workers/w1/tasks",
        f"/chosen-runs/retry?run.{failed}=on",
    ]


@pytest.mark.slow
@pytest.mark.firefox
def test_every_page_is_chinese_fits_a_phone_and_works_with_the_keyboard(harness, open_page, oidc):
    url, routes = public_url(), page_routes()
    files = (REPOSITORY / "api/locales/zh").iterdir()
    entries = [line.split(" => ") for file in files for line in file.read_text().splitlines()]
    catalogue = {entry[0] for entry in entries if entry[0] != entry[-1]}
    page, requested, faults = open_page(locale="zh-CN", viewport=PHONE), [], {}
    page.add_init_script(path=Path(__file__).with_name("page_faults.js"))

    def look_at(address, is_new_kind):
        """Returns its links."""
        page.set_viewport_size(PHONE)
        assert page.goto(url + address).status == 200, address
        expect(page.get_by_text("正在读取…")).to_have_count(0)
        assert page.get_attribute("html", "lang") == "zh-CN"
        found = [*english_in(page.evaluate("faults.texts()"), catalogue)]
        found += page.evaluate("faults.outOfSight()")
        found += keyboard_faults(page) if is_new_kind else []
        page.set_viewport_size(LAPTOP)
        found += [f"at 1280 px, {it}" for it in page.evaluate("faults.outOfSight()")]
        links = page.evaluate(
            "[...document.querySelectorAll('a')].map(a => a.getAttribute('href'))"
        )
        links = [link for link in links if link and link.startswith("/")]
        found += [f"leaves the path: {link}" for link in links if not link.startswith("/remora/")]
        for fault in found:
            faults.setdefault(fault, address)
        return [link.removeprefix("/remora").split("#")[0] for link in links]

    flags = [
        f"--{name.removeprefix('REMORA_').lower().replace('_', '-')}={value}"
        for name, value in oidc.serve(url).items()
    ]
    oidc.set_person("cy", groups=["platform"])
    with busy_cluster(harness, "--public-url", url, *flags) as busy:
        start_nginx(busy.cluster, url)
        seeds = [
            *busy.pages(),
            *fill_the_other_pages(busy.cluster, url),
            f"/login?request={'0' * 64}",
        ]
        look_at("/sign-in", is_new_kind=True)
        oidc.sign_in(page, "cy")
        expect(page.get_by_role("heading", name="概览")).to_be_visible()
        page.on("request", lambda request: requested.append(request.url))
        seen = {kind_of("/sign-in", routes)}
        waiting = list(seeds)
        for index, address in enumerate(waiting):
            kind = kind_of(address, routes)
            if index < len(seeds) or not (kind in seen or NOT_PAGES.match(address)):
                waiting += look_at(address, is_new_kind=kind not in seen)
                seen.add(kind)

        page.goto(f"{url}/runs/{busy.runs['lists']}")
        name = page.locator("#tasks .name", has_text="reconcile")
        assert name.bounding_box()["width"] > 180

    assert not faults, "\n".join(f"{address}: {fault}" for fault, address in faults.items())
    assert routes - {route for route, *_ in seen} == set()
    assert [it for it in requested if not it.startswith(f"{url}/")] == []
