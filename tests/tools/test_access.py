"""Grants and people's own tokens in the pages, for people who sign in through a real provider."""

import json
import urllib.error
import urllib.request

from playwright.sync_api import expect


def ask(cluster, token, path, body=None):
    """The status and the JSON of a request to the API."""
    data = None if body is None else json.dumps(body).encode()
    headers = {"Authorization": f"Bearer {token}"}
    request = urllib.request.Request(f"{cluster.url}/api/v1/{path}", data, headers)
    try:
        reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    return reply.status, json.load(reply)


def test_a_teams_admin_gives_roles_and_makes_a_token_that_follows_her(harness, visitor, oidc):
    with harness.cluster() as cluster:
        cluster.master("--public-url", cluster.url, env=oidc.serve(cluster.url))
        oidc.set_person("ann", groups=["leads"])
        cluster.remora("grant", "set", "admin", "--group", "leads", "--namespace", "sales")
        cluster.remora("grant", "set", "admin", "--group", "bankers", "--namespace", "vault")
        page = visitor
        page.goto(cluster.url + "/grants")
        oidc.sign_in(page, "ann")
        expect(page.get_by_role("row").filter(has_text="leads")).to_contain_text("ann")
        assert "vault" not in page.content()

        page.get_by_role("link", name="Give a role").click()
        page.get_by_label("To whom").select_option("person")
        page.get_by_label("Name", exact=True).fill("Bo")
        page.get_by_label("Role").select_option("runner")
        page.get_by_role("button", name="Save").click()
        bos = page.get_by_role("row").filter(has_text="Nobody who has signed in")
        expect(bos).to_contain_text("runner")

        # A form acts only on the grant that it showed.
        bos.get_by_role("link", name="Delete").click()
        expect(page.locator(".preview")).to_contain_text("runner")
        cluster.remora("grant", "set", "operator", "--person", "bo", "--namespace", "sales")
        page.get_by_role("button", name="Delete").click()
        expect(page.get_by_role("alert")).to_contain_text("bo has the role operator in sales")
        page.get_by_role("button", name="Delete").click()
        expect(page.get_by_role("row")).to_have_count(2)
        page.get_by_label("Person").fill("ann")
        page.get_by_role("button", name="Test").click()
        expect(page.locator("#tested dd")).to_have_text(["admin"])

        page.get_by_role("link", name="Tokens").click()
        page.get_by_role("link", name="New token of your own").click()
        page.get_by_label("Name", exact=True).fill("laptop")
        page.get_by_label("Role").select_option("operator")
        page.get_by_label("Expires in").fill("1y")
        page.get_by_role("button", name="Make the token").click()
        expect(page.get_by_role("alert")).to_contain_text("90 days at most")
        page.get_by_label("Expires in").fill("7d")
        page.get_by_role("button", name="Make the token").click()
        token = page.locator("#new-token").input_value()

        me = ask(cluster, token, "me")[1]
        assert (me["person"], me["roles"]["namespaces"]) == ("ann", {"sales": "operator"})
        assert ask(cluster, token, "me/tokens", {"name": "more", "role": "viewer"})[0] == 403
        cluster.remora("grant", "set", "viewer", "--group", "leads", "--namespace", "sales")
        assert ask(cluster, token, "me")[1]["roles"]["namespaces"] == {"sales": "viewer"}

        page.get_by_role("link", name="All tokens").click()
        expect(page.get_by_role("row")).to_have_count(2)
        expect(page.get_by_role("row").last).not_to_contain_text("Never")
        page.get_by_role("link", name="Revoke").click()
        page.get_by_role("button", name="Revoke").click()
        expect(page.get_by_role("heading", name="No tokens")).to_be_visible()
        assert ask(cluster, token, "me")[0] == 401

        page.context.clear_cookies()
        page.goto(cluster.remora("sign-in"))
        page.goto(cluster.url + "/audit?by=ann")
        for kind, entry in [("Sign-ins", "signed in"), ("Refusals", "POST /me/tokens")]:
            page.get_by_role("link", name=kind).click()
            expect(page.locator("tbody")).to_contain_text(entry)
        page.get_by_label("Workflow").fill("dialy")
        page.get_by_role("button", name="Filter").click()
        expect(page.get_by_role("alert")).to_contain_text("there is no workflow dialy")
        expect(page.get_by_label("Workflow")).to_have_value("dialy")

        page.goto(cluster.url + "/people")
        page.get_by_role("link", name="Remove").click()
        page.get_by_role("button", name="Remove").click()
        expect(page.locator(".empty")).to_contain_text("Nobody has signed in")
