"""A newcomer signs in, writes a workflow, is told that it has failed, and mends it: all in a browser."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from editing import Editor
from playwright.sync_api import expect

from support import lines, wait_for

WORKFLOW = """\
name: daily
owner: ann
tasks:
  extract:
    run: echo extracted >> "$MARKS/done"
  load:
    needs: extract
    run: ehco loaded >> "$MARKS/done"  # into the warehouse
"""


@pytest.fixture
def chat():
    """The address of a webhook, and the messages that it has got."""
    messages = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/", messages
        server.shutdown()


@pytest.mark.firefox
def test_a_workflow_is_written_fails_and_is_mended_from_its_alert(harness, visitor, oidc, chat):
    page, (address, messages) = visitor, chat
    with harness.cluster() as cluster:
        cluster.master("--public-url", cluster.url, env=oidc.serve(cluster.url))
        cluster.worker("w1")
        oidc.set_person("ann", groups=["sales-team"])
        cluster.remora("grant", "set", "operator", "--group=sales-team", "--namespace=sales")
        (cluster.folder / "sales.yaml").write_text(
            f"{{kind: connection, name: chat, type: webhook, with: {{url: '{address}'}}}}\n"
            "---\n{kind: namespace, alerts: chat}\n"
        )
        cluster.remora("apply", "sales.yaml", "--namespace=sales")

        page.goto(cluster.url)
        oidc.sign_in(page, "ann")
        page.get_by_role("link", name="New workflow").first.click()
        editor = Editor(page).checked()
        editor.write(WORKFLOW)
        expect(page.locator("#graph .node")).to_contain_text(["extract", "load"])
        # A trial fails too, and the namespace's alerts are not for that.
        editor.press("Trial run")
        editor.press("Start the trial")
        expect(page.locator("#trial")).to_contain_text("failed")
        expect(editor.review()).to_contain_text("Save sales/daily as version 1?")
        editor.save()
        page.get_by_role("link", name="Trigger").click()
        page.get_by_role("button", name="Trigger").click()
        expect(page.locator("h1")).to_contain_text("failed")
        run = page.url.split("/")[-1]

        [alert] = wait_for("the alert", lambda: messages)
        assert (alert["event"], alert["task"], alert["owner"]) == ("failed", "load", "ann")
        assert "ehco: command not found" in alert["log"]
        # She opens it where she has never signed in.
        page.context.clear_cookies()
        page.goto(alert["url"])
        oidc.sign_in(page, "ann")
        expect(page.locator("h1")).to_contain_text(f"Run {run}")
        expect(page.locator("#log")).to_contain_text("ehco: command not found")

        page.get_by_role("link", name="Edit workflow").click()
        editor.checked().page.get_by_label("Settings of").select_option("load")
        editor.field("run").fill('echo loaded >> "$MARKS/done"')
        mended = '    run: echo loaded >> "$MARKS/done"  # into the warehouse'
        expect(editor.review().locator("ins")).to_have_text(mended)
        editor.save()
        expect(page.locator("main form")).to_contain_text("The run moves from version 1 to 2")
        page.get_by_role("button", name="Retry").click()
        expect(page.locator("h1")).to_contain_text("succeeded")

        # Once for the trial, and once for the run.
        assert lines(cluster.folder / "done") == ["extracted", "extracted", "loaded"]
        wait_for("the recovery", lambda: len(messages) > 1)
        assert [it["event"] for it in messages] == ["failed", "recovered"]
        trail = json.loads(cluster.remora("audit", "--workflow=sales/daily", "--json"))
        assert {entry["by"] for entry in trail} == {"ann"}
