"""Debian's Chromium and Firefox, headless, for the tests and the screenshots of the pages."""

import contextlib
import shutil
from collections.abc import Iterator

from playwright.sync_api import Browser, Playwright, sync_playwright

from support import REPOSITORY, output


def provided(program: str) -> str:
    found = shutil.which(program, path=output(REPOSITORY / "scripts/provide", program))
    assert found, f"scripts/provide has not provided {program}"
    return found


def launch_chromium(playwright: Playwright) -> Browser:
    # It can look up no name, so it reaches only loopback addresses.
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*.*.*", "--no-proxy-server"]
    return playwright.chromium.launch(executable_path=provided("chromium"), args=flags)


def launch_firefox(playwright: Playwright) -> Browser:
    """The channel has Playwright drive a stock Firefox, over WebDriver BiDi."""
    return playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=provided("firefox-esr"),
        # It can look up no name either.
        firefox_user_prefs={"network.dns.disabled": True, "network.proxy.type": 0},
    )


LAUNCHERS = {"chromium": launch_chromium, "firefox": launch_firefox}


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)
