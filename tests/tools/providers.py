"""Real identity providers, as fixtures: `oidc` is `scripts/oidc`, and `ldap` is `scripts/ldap`."""

import base64
import contextlib
import json
import os
import subprocess
import urllib.request

import pytest

from support import Site


class Oidc:
    def __init__(self, site):
        ready = site.start_engine("oidc")
        self.issuer, self.control = ready["issuer"], ready["control"]
        self.secret, self.secret_file = "the client's secret & more", site.folder / "client.secret"
        self.secret_file.write_text(self.secret + "\n")
        self.accounts = {}

    def change(self, **settings):
        """The settings are those in scripts/oidc.d/provider.js."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(self.control, json.dumps(settings).encode()).close()

    def serve(self, public_url):
        """Registers Remora, and returns the variables for its masters."""
        client = {
            "client_id": "remora",
            "client_secret": self.secret,
            "grant_types": ["authorization_code", "refresh_token"],
            "redirect_uris": [f"{public_url}/sign-in/oidc/callback"],
            "post_logout_redirect_uris": [f"{public_url}/sign-in"],
        }
        self.change(clients=[client])
        return {
            "REMORA_OIDC_ISSUER": self.issuer,
            "REMORA_OIDC_CLIENT_ID": "remora",
            "REMORA_OIDC_CLIENT_SECRET_FILE": str(self.secret_file),
        }

    def set_person(self, account, groups=(), **claims):
        self.accounts[account] = {"preferred_username": account, "groups": list(groups), **claims}
        self.change(accounts=self.accounts)

    def remove_person(self, account):
        del self.accounts[account]
        self.change(accounts=self.accounts)

    def sign_in(self, page, account):
        """From Remora's sign-in page, through the provider's form, and back."""
        page.locator("#single-sign-on").click()
        page.get_by_label("Account").fill(account)
        page.get_by_role("button", name="Continue").click()
        page.wait_for_url(lambda url: not url.startswith(self.issuer))


class Ldap:
    def __init__(self, site):
        self.site = site
        self.start()
        self.base, self.log = self.ready["base"], site.folder / "ldap/slapd.log"
        self.add(self.base, objectClass=["dcObject", "organization"], dc="example", o="Example")
        reader, password = f"cn=remora,{self.base}", "the reader's password"
        self.add(reader, objectClass="person", sn="remora", userPassword=password)
        # As Notepad saves it.
        (site.folder / "bind.password").write_text(f"\ufeff{password}\r\n")
        self.env = {
            "REMORA_LDAP_URL": self.ready["ldaps"],
            "REMORA_LDAP_CA": self.ready["ca"],
            "REMORA_LDAP_BASE_DN": self.base,
            "REMORA_LDAP_BIND_DN": reader,
            "REMORA_LDAP_BIND_PASSWORD_FILE": str(site.folder / "bind.password"),
        }

    def start(self):
        self.ready = self.site.start_engine("ldap")

    def stop(self):
        self.site.stack.close()

    def modify(self, dn, change, *lines):
        ready = self.ready
        command = [ready["ldapmodify"], "-x", "-H", ready["ldaps"], "-D", ready["admin"]]
        subprocess.run(
            [*command, "-w", ready["password"]],
            input="\n".join([ldif("dn", dn), f"changetype: {change}", *lines, ""]),
            env=os.environ | {"LDAPTLS_CACERT": ready["ca"]},
            stdout=subprocess.DEVNULL,
            text=True,
            check=True,
        )

    def add(self, dn, **attributes):
        listed = {name: [it] if isinstance(it, str) else it for name, it in attributes.items()}
        self.modify(dn, "add", *(ldif(name, it) for name in listed for it in listed[name]))
        return dn

    def add_person(self, uid, password, cn=None):
        dn = f"cn={cn or uid},{self.base}"
        return self.add(dn, objectClass="inetOrgPerson", sn=uid, uid=uid, userPassword=password)

    def add_group(self, name, *members):
        return self.add(f"cn={name},{self.base}", objectClass="groupOfNames", member=members)


def ldif(name, value):
    return f"{name}:: {base64.b64encode(value.encode()).decode()}"


@pytest.fixture
def provider_site(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Site(tmp_path, stack, binary=None)


@pytest.fixture
def oidc(provider_site):
    return Oidc(provider_site)


@pytest.fixture
def ldap(provider_site):
    return Ldap(provider_site)
