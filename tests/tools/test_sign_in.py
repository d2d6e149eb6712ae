"""Signing in through real providers, in a browser and on the command line."""

import json
import re
import subprocess
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect
from signing_in import (
    audit,
    doctor,
    grant,
    is_signed_in,
    status_of,
    with_password,
    with_sales,
)

from support import wait_for

SHORT_TRUST = ["--trust-provider-for", "1s"]


@pytest.fixture
def pair(harness):
    with harness.cluster(masters=2) as cluster:
        yield cluster


def start_both(cluster, env, *flags):
    for index in range(2):
        cluster.master("--public-url", cluster.url, *flags, env=env, index=index)


def test_one_master_finishes_what_another_began_and_signing_out_reaches_the_provider(
    pair, visitor, browser, oidc
):
    start_both(pair, oidc.serve(pair.url))
    with_sales(pair)
    oidc.set_person("ann", groups=["sales"])
    assert doctor(pair) == [f"ok {oidc.issuer} answers, and accepts the client"]

    # The master that began it dies, and the provider changes its key, while Ann types.
    visitor.goto(f"{pair.urls[1]}/sign-in/oidc?next=/workflows/sales/daily")
    pair.kill_master(1)
    oidc.change(key="second")
    visitor.get_by_label("Account").fill("ann")
    with visitor.expect_request("**/callback?*") as callback:
        visitor.keyboard.press("Enter")
    expect(visitor).to_have_url(f"{pair.url}/workflows/sales/daily")
    expect(visitor.locator("header.top")).to_contain_text("ann")
    assert status_of(visitor, f"{pair.url}/workflows/default/daily") == 403
    (cookie,) = visitor.context.cookies(pair.url)
    assert cookie["httpOnly"] and cookie["name"].startswith("remora_sign_in_")

    # A code is of no use to a browser that did not begin its flow, even if that has begun another.
    with browser.new_context() as other:
        page = other.new_page()
        page.goto(f"{pair.url}/sign-in/oidc")
        at_provider = page.url
        page.goto(callback.value.url)
        expect(page.get_by_role("alert")).to_contain_text("begun in another browser")
        page.goto(at_provider)
        page.get_by_role("button", name="Deny").click()
        expect(page.get_by_role("alert")).to_contain_text("access_denied")
        # Nor can another account take Ann's name, and with it her grants.
        oidc.set_person("mallory", preferred_username="Ann")
        oidc.sign_in(page, "mallory")
        expect(page.get_by_role("alert")).to_contain_text("ann")
        assert not is_signed_in(page, pair.url)

    visitor.goto(f"{pair.url}/settings")
    visitor.get_by_role("button", name="Sign out").click()
    visitor.get_by_role("button", name="Sign out here too").click()
    expect(visitor).to_have_url(f"{pair.url}/sign-in")
    visitor.context.add_cookies([cookie])
    assert not is_signed_in(visitor, pair.url)

    # The provider asks who it is again. This time the claims come in the ID token.
    oidc.change(key="third", has_claims_in_id_token=True)
    oidc.set_person("bo", groups=["sales"])
    oidc.sign_in(visitor, "bo")
    assert status_of(visitor, f"{pair.url}/workflows/sales/daily") == 200
    trail = audit(pair)
    for entry in ["ann signed in through 127.0.0.2", "ann signed out", "answered access_denied"]:
        assert entry in trail


def api_status(url, token):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.addheaders = [("Authorization", f"Bearer {token}")]
    try:
        with direct.open(f"{url}/api/v1/workflows/sales/daily") as reply:
            return reply.status
    except urllib.error.HTTPError as refusal:
        return refusal.code


class Terminal:
    """Somebody's command line, with no token."""

    def __init__(self, cluster, home):
        self.cluster, self.file = cluster, home / "remora/contexts.json"
        self.env = {name: it for name, it in cluster.env.items() if not name.startswith("REMORA_")}
        self.env |= {"XDG_CONFIG_HOME": str(home), "XDG_DATA_HOME": str(home)}

    def run(self, *args, **env):
        command = [self.cluster.binary, *args]
        done = subprocess.run(
            command, env=self.env | env, capture_output=True, text=True, check=False
        )
        return done.stdout if done.returncode == 0 else f"exit {done.returncode}: {done.stderr}"

    def begin_login(self, *args):
        """Returns the process, its code and its link."""
        command = [self.cluster.binary, "login", "--no-browser", *args]
        login = self.cluster.start("login", *command, env=self.env)
        pattern = re.compile(r"(\d{4}-\d{4}).*(http\S+)\n", re.DOTALL)
        return login.process, *wait_for(
            "a link", lambda: pattern.search(login.log.read_text())
        ).groups()

    def secret(self, context):
        return json.loads(self.file.read_text())["contexts"][context]["login"]["secret"]


def confirm(page, code):
    page.get_by_label("The code in your terminal").fill(code)
    page.keyboard.press("Enter")


def test_a_removed_person_is_out_and_an_outage_locks_out_no_token(pair, visitor, oidc, tmp_path):
    env = oidc.serve(pair.url)
    start_both(pair, env, *SHORT_TRUST)
    with_sales(pair)
    oidc.set_person("ann", groups=["sales"])
    terminal = Terminal(pair, tmp_path)
    login, code, link = terminal.begin_login(pair.url, "--context", "prod")
    visitor.goto(link)
    oidc.sign_in(visitor, "ann")
    confirm(visitor, code)
    assert login.wait() == 0
    signed_in = terminal.secret("prod")
    own_token = terminal.run("token", "create", "laptop", "--role", "viewer", "--mine").strip()

    def until(status, secret):
        wait_for(f"{status}", lambda: api_status(pair.url, secret) == status)

    # Both masters ask about Ann at once. A refresh token that is used twice would end her session.
    oidc.set_person("ann", groups=[])
    with ThreadPoolExecutor(8) as pool:

        def has_lost_the_group():
            statuses = set(pool.map(api_status, pair.urls * 4, [signed_in] * 8))
            assert statuses <= {200, 403}
            return statuses == {403}

        wait_for("Ann to lose her group", has_lost_the_group)
    oidc.change(key="second")
    oidc.set_person("ann", groups=["sales"])
    until(200, signed_in)

    oidc.change(is_away=True)
    until(503, signed_in)
    pair.kill_master(0)
    pair.master("--public-url", pair.url, *SHORT_TRUST, env=env)
    assert [api_status(pair.url, it) for it in [own_token, pair.token]] == [200, 200]
    pair.remora("trigger", "sales/daily", "--wait")
    assert doctor(pair)[0].startswith(f"failed {oidc.issuer}: discovery failed")
    visitor.goto(f"{pair.url}/runs")
    expect(visitor.get_by_role("alert")).to_contain_text("must confirm this sign-in again")
    visitor.locator("#single-sign-on").click()
    expect(visitor.get_by_role("alert")).to_contain_text("does not answer as it should")
    expect(visitor.get_by_label("Token")).to_be_visible()
    oidc.change(is_away=False)
    until(200, signed_in)
    assert is_signed_in(visitor, pair.url)

    # Her token alone is enough to have the provider asked.
    oidc.remove_person("ann")
    until(401, own_token)
    assert not is_signed_in(visitor, pair.url)
    assert "remora login" in terminal.run("runs")
    assert "invalid_grant" in audit(pair)

    # With no refresh token, a sign-in lasts only as long as the one answer holds.
    pair.kill_master(0)
    pair.master("--public-url", pair.url, env=env)
    oidc.change(gives_refresh_tokens=False)
    oidc.set_person("bo", groups=["sales"])
    visitor.context.clear_cookies()
    visitor.goto(pair.url)
    oidc.sign_in(visitor, "bo")
    assert is_signed_in(visitor, pair.url)
    assert doctor(pair)[0].startswith(f"warning {oidc.issuer} gave no refresh token")
    wait_for("Bo's sign-in to end", lambda: not is_signed_in(visitor, pair.urls[1]))

    oidc.change(clients=[])
    assert "invalid_client" in doctor(pair)[0]


def test_contexts_keep_each_sign_in_to_its_own_cluster(pair, visitor, tmp_path):
    start_both(pair, {})
    terminal, (dev, prod) = Terminal(pair, tmp_path), pair.urls
    assert "name the cluster" in terminal.run("login")
    viewer = pair.remora("token", "create", "vera", "--role", "viewer")
    for context, url, token in [("prod", prod, viewer), ("dev", dev, pair.token)]:
        login, code, link = terminal.begin_login(url, "--context", context)
        visitor.context.clear_cookies()
        visitor.goto(link)
        visitor.get_by_label("Token").fill(token)
        visitor.keyboard.press("Enter")
        confirm(visitor, code + "1")
        expect(visitor.get_by_role("alert")).to_contain_text("not the code")
        assert login.poll() is None and code not in visitor.content()
        confirm(visitor, code)
        assert login.wait() == 0

    listed = json.loads(terminal.run("context", "--json"))
    assert [(it["name"], it["current"]) for it in listed] == [("dev", True), ("prod", False)]
    secret = terminal.secret("prod")
    assert secret not in json.dumps(listed) and terminal.file.stat().st_mode & 0o077 == 0
    assert "vera" in terminal.run("audit")
    assert "vera" in terminal.run("doctor", "--context", "prod")
    assert "vera" in terminal.run("doctor", REMORA_URL=prod)
    assert terminal.run("context", "use", "prod") == ""
    assert "vera" in terminal.run("doctor")
    assert "no context stage" in terminal.run("runs", "--context", "stage")
    assert "another master" in terminal.run("runs", "--context", "dev", REMORA_URL=prod)
    assert "both a context and a token" in terminal.run(
        "runs", "--context", "dev", REMORA_TOKEN="x"
    )
    # A command line's secret is no cookie.
    (cookie,) = visitor.context.cookies(dev)
    visitor.context.add_cookies([cookie | {"value": secret}])
    assert not is_signed_in(visitor, dev)

    assert api_status(prod, secret) == 404
    assert terminal.run("logout") == ""
    assert api_status(prod, secret) == 401
    assert "remora login --context prod" in terminal.run("runs")
    terminal.run("context", "delete", "prod")
    # No context is for this address any more, so it gets no sign-in.
    assert "token is needed" in terminal.run("runs", REMORA_URL=prod)
    terminal.file.write_text("\ufeff" + terminal.file.read_text().replace("\n", "\r\n"))
    assert not terminal.run("runs", "--context", "dev").startswith("exit")


def test_a_directory_checks_passwords_over_tls_and_guessing_is_slowed(pair, visitor, ldap):
    ann = ldap.add_person("ann", "pässword ", cn=r"Lee\, Ann (*)")
    bo, cy = (ldap.add_person(it, f"{it}'s") for it in ["bo", "cy"])
    sales = ldap.add_group("sales", ann, bo, cy)
    # The first master passes over a replica whose certificate is for another name.
    wrong = ldap.ready["ldaps"].replace("127.0.0.1", "localhost")
    replicas = {"REMORA_LDAP_URL": f"{wrong},{ldap.ready['ldaps']}"}
    pair.master(*SHORT_TRUST, env=ldap.env | replicas)
    pair.master(*SHORT_TRUST, env=ldap.env | {"REMORA_LDAP_URL": ldap.ready["ldap"]}, index=1)
    with_sales(pair)
    refused, served = doctor(pair)
    assert refused.startswith(f"failed {wrong}") and "certificate" in refused
    assert served.startswith("ok ")
    daily = f"{pair.url}/workflows/sales/daily"

    def post(name, password, master=0):
        form = {"name": name, "password": password}
        url = f"{pair.urls[master]}/sign-in/password"
        return visitor.request.post(url, form=form, max_redirects=0).status

    assert [post("ann", ""), post("ann", "\0"), post("", "x"), post("a" * 2000, "x")] == [400] * 4
    assert post("a*", "pässword ") == 401

    visitor.goto(daily)
    with_password(visitor, "ANN", "pässword")
    expect(visitor.get_by_role("alert")).to_contain_text("the name or the password is wrong")
    with_password(visitor, "ANN", "pässword ")
    expect(visitor).to_have_url(daily)
    expect(visitor.locator("header.top")).to_contain_text("ann")

    # Tries at the same moment, on both masters and in any spelling, are counted together.
    def guess(name, url):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with pytest.raises(urllib.error.HTTPError) as refusal:
            direct.open(f"{url}/sign-in/password", f"name={name}&password=guess".encode())
        return refusal.value.code

    with ThreadPoolExecutor(16) as pool:
        statuses = list(pool.map(guess, ["bo", "BO", "+Bo", "bO"] * 2 + ["x"] * 8, pair.urls * 8))
    assert sorted(statuses[:8]) == sorted(statuses[8:]) == [401] * 5 + [429] * 3
    assert post("bo", "bo's", master=1) == 429
    assert "as bo: the name or the password is wrong" in audit(pair)
    assert "a*" not in audit(pair)

    def until(status):
        wait_for(f"{status}", lambda: status_of(visitor, daily) == status)

    ldap.modify(sales, "modify", "delete: member", f"member: {ann}")
    until(403)
    grant(pair, "--person", "ann")
    ldap.stop()
    until(503)
    assert [post("cy", "cy's"), api_status(pair.url, pair.token)] == [503, 200]
    ldap.start()
    until(200)
    ldap.modify(ann, "modify", "add: pwdAccountLockedTime", "pwdAccountLockedTime: 000001010000Z")
    until(303)

    # Somebody new with an old name is not the same person.
    assert post("cy", "cy's", master=1) == 303
    assert status_of(visitor, daily) == 200
    ldap.modify(cy, "delete")
    ldap.add_person("cy", "another")
    until(303)
    assert "pässword" not in pair.master_log.read_text()
