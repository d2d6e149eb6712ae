"""Signing in through the servers that companies run, which take a minute to start."""

import json
import os
import ssl
import subprocess
import urllib.parse
import urllib.request

import pytest
from playwright.sync_api import expect
from signing_in import doctor, is_signed_in, status_of, with_password, with_sales

from support import wait_for

pytestmark = pytest.mark.slow


class Keycloak:
    """The realm `main`, through the admin API."""

    def __init__(self, site):
        self.ready = site.start_engine("keycloak")
        https = urllib.request.HTTPSHandler(
            context=ssl.create_default_context(cafile=self.ready["ca"])
        )
        self.direct = urllib.request.build_opener(urllib.request.ProxyHandler({}), https)

    def call(self, method, path, body=None):
        url, admin, password = (self.ready[it] for it in ["url", "admin", "password"])
        form = {
            "grant_type": "password",
            "client_id": "admin-cli",
            "username": admin,
            "password": password,
        }
        endpoint = f"{url}/realms/master/protocol/openid-connect/token"
        token = json.load(self.direct.open(endpoint, urllib.parse.urlencode(form).encode()))
        headers = {
            "Authorization": f"Bearer {token['access_token']}",
            "Content-Type": "application/json",
        }
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(f"{url}/admin/realms{path}", data, headers, method=method)
        return json.loads(self.direct.open(request).read() or "null")


def test_keycloak(harness, browser, provider_site):
    keycloak, secret = Keycloak(provider_site), "s3cret+/ =&"
    (provider_site.folder / "secret").write_text(secret)
    with harness.cluster() as cluster, browser.new_context(ignore_https_errors=True) as context:
        groups = {"claim.name": "groups", "full.path": "false", "id.token.claim": "true"}
        mapper = {"name": "groups", "protocol": "openid-connect", "config": groups}
        client = {
            "id": "remora",
            "clientId": "remora",
            "secret": secret,
            "redirectUris": [f"{cluster.url}/sign-in/oidc/callback"],
            "attributes": {
                "post.logout.redirect.uris": f"{cluster.url}/sign-in",
                "pkce.code.challenge.method": "S256",
            },
            "protocolMappers": [mapper | {"protocolMapper": "oidc-group-membership-mapper"}],
        }
        realm = {"id": "main", "realm": "main", "enabled": True, "revokeRefreshToken": True}
        keycloak.call("POST", "", realm | {"clients": [client], "groups": [{"name": "sales"}]})
        ann = {"username": "ann", "firstName": "A", "lastName": "L", "email": "ann@example.com"}
        ann |= {
            "enabled": True,
            "groups": ["sales"],
            "credentials": [{"type": "password", "value": "pw"}],
        }
        keycloak.call("POST", "/main/users", ann)
        ann = "/main/users/" + keycloak.call("GET", "/main/users")[0]["id"]
        cluster.master(
            *["--public-url", cluster.url, "--trust-provider-for", "2s"],
            *[
                "--oidc-issuer",
                f"{keycloak.ready['url']}/realms/main",
                "--oidc-ca",
                keycloak.ready["ca"],
            ],
            *[
                "--oidc-client-id",
                "remora",
                "--oidc-client-secret-file",
                str(provider_site.folder / "secret"),
            ],
        )
        with_sales(cluster)
        assert doctor(cluster)[0].startswith("ok ")
        page, daily = context.new_page(), f"{cluster.url}/workflows/sales/daily"
        page.set_default_timeout(120_000)

        def sign_in():
            page.goto(daily)
            page.locator("#single-sign-on").click()
            page.locator("#username").fill("ann")
            page.locator("#password").fill("pw")
            page.keyboard.press("Enter")
            expect(page).to_have_url(daily)

        def until(status):
            wait_for(f"{status}", lambda: status_of(page, daily) == status)

        def refresh_tokens():
            return keycloak.call("GET", "/main/clients/remora/offline-session-count")["count"]

        sign_in()
        assert (status_of(page, daily), refresh_tokens()) == (200, 1)
        page.goto(f"{cluster.url}/settings")
        page.get_by_role("button", name="Sign out").click()
        expect(page).to_have_url(f"{cluster.url}/sign-in")
        assert (is_signed_in(page, cluster.url), refresh_tokens()) == (False, 0)

        sign_in()
        key = {"name": "new", "providerId": "rsa-generated", "config": {"priority": ["200"]}}
        keycloak.call(
            "POST", "/main/components", key | {"providerType": "org.keycloak.keys.KeyProvider"}
        )
        membership = f"{ann}/groups/" + keycloak.call("GET", "/main/groups")[0]["id"]
        keycloak.call("DELETE", membership)
        until(403)
        keycloak.call("PUT", membership)
        until(200)
        keycloak.call("PUT", ann, {"enabled": False})
        until(303)

        keycloak.call("POST", "/main/clients/remora/client-secret")
        assert doctor(cluster)[0].startswith("failed ")


@pytest.mark.skipif(os.geteuid() != 0, reason="Samba needs root")
def test_as_root_active_directory(harness, visitor, provider_site):
    domain, password = provider_site.start_engine("samba"), "Secret-password-1"

    def tool(*args):
        subprocess.check_call([*domain["tool"], *args, *domain["tool_flags"]])

    tool("user", "add", "remora", password)
    tool("user", "add", "ann", password, "--given-name=Ann (A)", "--surname=Lée")
    for group, member in [("emea", "ann"), ("sales", "emea")]:
        tool("group", "add", group)
        tool("group", "addmembers", group, member)
    (provider_site.folder / "password").write_text(password)
    with harness.cluster() as cluster:
        cluster.master(
            *[
                "--ldap-url",
                domain["url"],
                "--ldap-kind",
                "active-directory",
                "--ldap-ca",
                domain["ca"],
            ],
            *["--ldap-base-dn", domain["base"], "--ldap-bind-dn", "remora@example.test"],
            *[
                "--ldap-bind-password-file",
                str(provider_site.folder / "password"),
                "--trust-provider-for",
                "1s",
            ],
        )
        with_sales(cluster)
        assert doctor(cluster)[0].startswith("ok ")
        daily = f"{cluster.url}/workflows/sales/daily"
        visitor.goto(daily)
        with_password(visitor, "ann", "wrong")
        expect(visitor.get_by_role("alert")).to_contain_text("the password is wrong")
        # Each name is the same person, who is in `sales` through `emea`.
        for name in ["Ann", "EXAMPLE\\ann", "ann@example.test"]:
            visitor.context.clear_cookies()
            visitor.goto(daily)
            with_password(visitor, name, password)
            expect(visitor).to_have_url(daily)
            assert status_of(visitor, daily) == 200

        tool("user", "disable", "ann")
        wait_for("Ann to be signed out", lambda: not is_signed_in(visitor, cluster.url))
