"""Follows docs/reference/proxy.md, and switches the language on the way."""

import json
import os
import urllib.request

import pytest
from playwright.sync_api import expect
from proxies import public_url, start_nginx


@pytest.mark.parametrize("takes_path_off", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_command_line_the_api_and_forms_work_under_a_path(harness, visitor, takes_path_off):
    page, url = visitor, public_url()
    with harness.cluster() as cluster:
        cluster.master("--public-url", url)
        cluster.worker("w1")
        # Browsers send this header only to https and to loopback, so a company's http site lacks it.
        start_nginx(cluster, url, takes_path_off, more='proxy_set_header Sec-Fetch-Site "";')
        cluster.env["REMORA_URL"] = url

        # The file is larger than nginx takes by default, and the names need escaping.
        (cluster.folder / "table.bin").write_bytes(os.urandom(2 << 20))
        tasks = {"汇总": {"for_each": ["a/b"], "run": "wc -c table.bin; echo 'href=\"/tmp\"'"}}
        cluster.apply("订单", {"files": ["table.bin"], "params": {"to": "/tmp"}, "tasks": tasks})
        cluster.remora("trigger", "订单", "--wait")
        assert "2097152 table.bin" in cluster.remora("logs", "1", "汇总[0]")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.addheaders = [("Authorization", f"Bearer {cluster.token}")]
        for base in (url, cluster.url):
            document = json.load(direct.open(f"{base}/api/v1/openapi.json"))
            assert document["servers"] == [{"url": "/remora/api/v1"}]
        assert cluster.remora("sign-in").startswith(f"{url}/sign-in?code=")

        page.goto(f"{url}/workflows?search=订")
        page.get_by_role("link", name="中文").click()
        page.get_by_label("令牌").fill(cluster.token)
        page.keyboard.press("Enter")
        expect(page.get_by_label("搜索工作流")).to_have_value("订")
        page.get_by_role("link", name="触发").click()
        expect(page.get_by_label("to", exact=True)).to_have_value("/tmp")
        page.get_by_role("button", name="触发").click()
        expect(page.locator("h1")).to_contain_text("运行 2 成功")
        expect(page.get_by_role("log")).to_contain_text('href="/tmp"')
        assert {cookie["path"] for cookie in page.context.cookies()} == {"/remora"}

        page.get_by_role("link", name="English").click()
        expect(page.locator("h1")).to_contain_text("Run 2 succeeded")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        assert download.value.path().read_text().endswith('href="/tmp"\n')
        page.goto(f"{url}/settings")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        assert page.url.startswith(f"{url}/sign-in")
