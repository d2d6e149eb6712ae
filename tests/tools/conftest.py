"""Tests through outside tools: a browser, validators, systemd and Helm. See `scripts/test`."""

import sys
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import expect

sys.path.insert(0, str(Path(__file__).parents[2] / "scripts"))
from clusters import started_harness
from providers import ldap, oidc, provider_site  # noqa: F401 (fixtures)

from browser import chromium

DEADLINE_MS = 90_000
expect.set_options(timeout=DEADLINE_MS)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left to `scripts/test --slow`")
    config.addinivalue_line("markers", "browser: left to `scripts/test --components`")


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
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visitor(browser):
    """A page that has not signed in. A script error, or anything that the CSP blocks, fails the test."""
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(DEADLINE_MS)
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda it: "Content Security Policy" in it.text and faults.append(it.text))
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def page(visitor, cluster):
    """Signed in as the admin."""
    visitor.goto(cluster.remora("sign-in"))
    return visitor
