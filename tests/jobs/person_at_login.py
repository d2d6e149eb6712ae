"""Passes on what `remora login` prints, and does what it asks for as the test provider's account NAME.

Usage: remora login ... 2>&1 | person_at_login.py NAME
"""

import re
import sys
import urllib.parse
import urllib.request
from http.client import HTTPResponse

browser = urllib.request.build_opener(
    urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
)


def find(pattern: str, page: HTTPResponse) -> str:
    return re.findall(pattern, page.read().decode())[0]


def post(page: HTTPResponse, **fields: str) -> HTTPResponse:
    return browser.open(page.url, urllib.parse.urlencode(fields).encode())


printed = ""
for line in sys.stdin:
    print(line, end="")
    printed += line
    if "/login?request=" in line:
        at_provider = browser.open(
            find(r'id="single-sign-on" href="(.*?)"', browser.open(line.strip()))
        )
        form = post(at_provider, account=sys.argv[1])
        code = re.findall(r"\d{4}-\d{4}", printed)[0]
        post(form, csrf=find(r'name="csrf" value="(.*?)"', form), code=code)
