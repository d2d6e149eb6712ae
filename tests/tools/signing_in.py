"""What the tests of signing in share."""

import json
import subprocess


def with_sales(cluster):
    """A workflow `daily` in two namespaces, and a role in one of them for the group `sales`."""
    (cluster.folder / "daily.yaml").write_text("name: daily\ntasks: {one: {sleep: 1ms}}")
    for namespace in ["default", "sales"]:
        cluster.remora("apply", "daily.yaml", "--namespace", namespace)
    grant(cluster, "--group", "sales")


def grant(cluster, *whom):
    cluster.remora("grant", "set", "runner", *whom, "--namespace", "sales")


def status_of(page, url):
    return page.request.get(url, max_redirects=0).status


def is_signed_in(page, url):
    status = status_of(page, f"{url}/settings")
    assert status in [200, 303]
    return status == 200


def with_password(page, name, password):
    page.get_by_label("User name").fill(name)
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")


def audit(cluster):
    entries = json.loads(cluster.remora("audit", "--json"))
    return "\n".join(f"{it['by']} {it['message']}" for it in entries)


def doctor(cluster):
    """The findings about providers."""
    command = [cluster.binary, "doctor", "--json"]
    done = subprocess.run(command, env=cluster.env, stdout=subprocess.PIPE, check=False)
    findings = json.loads(done.stdout)[0]["findings"]
    return [f"{it['verdict']} {it['message']}" for it in findings if it["check"] == "sign_in"]
