"""Tests through outside tools: a browser, validators, systemd and Helm. See `scripts/test`."""

import functools
import re
import sys
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

sys.path.insert(0, str(Path(__file__).parents[2] / "scripts"))
from clusters import started_harness
from providers import ldap, oidc, provider_site  # noqa: F401 (fixtures)

from browser import LAUNCHERS

DEADLINE_MS = 90_000
POLICY = re.compile("Content.Security.Policy")
expect.set_options(timeout=DEADLINE_MS)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left to `scripts/test --slow`")
    config.addinivalue_line("markers", "browser: left to `scripts/test --components`")
    config.addinivalue_line("markers", "firefox: also in Firefox, as slow unless `slow=False`")


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("firefox"):
        marks = [pytest.mark.slow] if marker.kwargs.get("slow", True) else []
        names = ["chromium", pytest.param("firefox", marks=marks)]
        metafunc.parametrize("browser", names, indirect=True, scope="function")


def pytest_itemcollected(item):
    if "browser" in item.fixturenames:
        item.add_marker("browser")


@pytest.fixture(scope="session")
def harness():
    with started_harness() as started:
        yield started


@pytest.fixture
def cluster(harness):
    with harness.cluster() as started:
        started.master()
        yield started


@pytest.fixture
def get(cluster):
    """Reads a path with the admin's token."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.addheaders = [("Authorization", f"Bearer {cluster.token}")]
    return lambda path: direct.open(cluster.url + path).read().decode()


@pytest.fixture(scope="session")
def launched():
    """Starts each browser once, when a test first needs it."""
    with sync_playwright() as playwright:
        yield functools.cache(lambda name: LAUNCHERS[name](playwright))


@pytest.fixture(scope="session")
def browser(launched, request):
    return launched(getattr(request, "param", "chromium"))


@pytest.fixture
def open_page(browser):
    """Opens pages with cookies of their own. A script error, or anything that the CSP blocks, fails the test."""
    contexts, faults = [], []

    def opened(**options):
        options = {"viewport": {"width": 1440, "height": 900}, "locale": "en-US", **options}
        contexts.append(browser.new_context(**options))
        contexts[-1].set_default_timeout(DEADLINE_MS)
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda it: POLICY.search(it.text) and faults.append(it.text))
        return page

    yield opened
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def visitor(open_page):
    """A page that has not signed in."""
    return open_page()


@pytest.fixture
def page(visitor, cluster):
    """Signed in as the admin."""
    visitor.goto(cluster.remora("sign-in"))
    return visitor
