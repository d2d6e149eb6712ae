"""The Compose file and the Helm chart, as their tools read them. No image is built or run."""

import json
import os
import subprocess
from datetime import UTC, datetime

import pytest
import yaml

from support import REPOSITORY, binary, output, wait_for


@pytest.mark.parametrize(
    ("settings", "grace"),
    [
        ({}, "10m30s"),
        ({"REMORA_SHUTDOWN_TIMEOUT": "90s"}, "2m0s"),
        ({"REMORA_SHUTDOWN_TIMEOUT": "1h", "STOP_GRACE_PERIOD": "5m"}, "5m0s"),
    ],
)
def test_compose_waits_for_a_drain_and_publishes_on_loopback(settings, grace):
    env = {"PATH": os.environ["PATH"], "POSTGRES_PASSWORD": "p", **settings}
    command = ["docker-compose", "--file", REPOSITORY / "deploy/docker/compose.yaml"]
    config = output(*command, "--env-file", os.devnull, "config", "--format", "json", env=env)
    services = json.loads(config)["services"]
    assert services["worker"]["stop_grace_period"] == grace
    assert [port["host_ip"] for it in services.values() for port in it.get("ports", [])] == [
        "127.0.0.1"
    ]


@pytest.fixture(scope="module")
def site(harness):
    with harness.cluster() as site:
        site.start_engine("kubernetes")
        yield site


@pytest.fixture(scope="module")
def kubectl(site):
    command = ["kubectl", "--kubeconfig", site.folder / "kubernetes/admin.kubeconfig"]
    command += ["--cache-dir", site.folder / "kubectl"]
    label = "pod-security.kubernetes.io/warn=restricted"
    output(*command, "label", "namespace", "default", label)
    return command


def render(*settings):
    flags = [f"--set={setting}" for setting in ["image=remora:test", *settings]]
    command = ["helm", "template", "etl", REPOSITORY / "deploy/kubernetes", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("settings", "timeout", "grace"),
    [
        (["allowPlaintext=true"], "600s", 630),
        (["tlsSecret=tls", "worker.shutdownTimeoutSeconds=1200000"], "1200000s", 1200030),
        (["tlsSecret=tls", "worker.terminationGracePeriodSeconds=45"], "600s", 45),
        (
            [
                "tlsSecret=tls",
                "worker.terminationGracePeriodSeconds=0",
                "worker.env.REMORA_SLOTS=4",
            ],
            "600s",
            0,
        ),
    ],
)
def test_the_api_server_accepts_the_chart(kubectl, settings, timeout, grace):
    rendered = render(*settings)
    assert rendered.returncode == 0, rendered.stderr
    dry_run = ["apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors"]
    accepted = output(*kubectl, *dry_run, "--output=json", "--filename=-", input=rendered.stdout)

    objects = {it["kind"]: it.get("spec") for it in json.loads(accepted)["items"]}
    masters = objects["Deployment"]["template"]["metadata"]["labels"]
    assert objects["Service"]["selector"] == masters
    pod = objects["StatefulSet"]["template"]["spec"]
    assert pod["terminationGracePeriodSeconds"] == grace
    assert {"name": "REMORA_SHUTDOWN_TIMEOUT", "value": timeout} in pod["containers"][0]["env"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ([], "tlsSecret"),
        (["tlsSecret=tls", "master.oidc.issuer=https://id.example.com"], "master.publicUrl"),
        (["tlsSecret=tls", "master.ldap.url=ldaps://dc.example.com"], "master.ldap.baseDn"),
        (["tlsSecret=tls", "worker.shutdownTimeoutSeconds=10m"], "shutdownTimeoutSeconds"),
        (["tlsSecret=tls", "worker.env.REMORA_SHUTDOWN_TIMEOUT=1h"], "REMORA_SHUTDOWN_TIMEOUT"),
    ],
)
def test_the_chart_refuses_what_would_go_wrong_in_silence(settings, words):
    rendered = render(*settings)
    assert rendered.returncode != 0 and words in rendered.stderr


@pytest.mark.parametrize("setting", ["master.fence=false", "master.env.REMORA_FENCE_COMMAND=/own"])
def test_without_the_charts_fence_command_the_masters_get_no_rights(setting):
    rendered = render("tlsSecret=tls", setting).stdout
    assert "kind: Deployment" in rendered and "etl-fence" not in rendered


def test_the_charts_settings_for_signing_in_are_the_masters_own():
    rendered = render(
        "tlsSecret=tls",
        "master.publicUrl=https://remora.example.com",
        "master.oidc.issuer=https://id.example.com",
        "master.ldap.url=ldaps://dc.example.com",
        r"master.ldap.baseDn=dc=example\,dc=com",
        "master.ldap.bindDn=remora@example.com",
    )
    (masters,) = (it for it in yaml.safe_load_all(rendered.stdout) if it["kind"] == "Deployment")
    (container,) = masters["spec"]["template"]["spec"]["containers"]
    env = {it["name"]: it.get("value") for it in container["env"]}
    assert env["REMORA_LDAP_BASE_DN"] == "dc=example,dc=com"
    assert env["REMORA_OIDC_CLIENT_SECRET_FILE"] == "/etc/remora/keys/oidc-client-secret"
    usage = output(binary(), "master", "--help")
    assert [name for name in env if name not in usage] == []


def kubeconfig_of(account, site, kubectl):
    config = json.loads((site.folder / "kubernetes/admin.kubeconfig").read_text())
    config["users"][0]["user"]["token"] = output(*kubectl, "create", "token", account)
    kubeconfig = site.folder / f"{account}.kubeconfig"
    kubeconfig.write_text(json.dumps(config))
    return kubeconfig


def install_the_charts_fence_command(site, kubectl):
    """Returns the chart's account, and the environment in which a master has its program and rights."""
    output(*kubectl, "apply", "--filename=-", input=render("allowPlaintext=true").stdout)

    def get(kind, name):
        return json.loads(output(*kubectl, "get", kind, name, "--output=json"))

    pod = get("deployment", "etl-master")["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    path = next(it["value"] for it in container["env"] if it["name"] == "REMORA_FENCE_COMMAND")
    folder, file = os.path.split(path)
    mount = next(it["name"] for it in container["volumeMounts"] if it["mountPath"] == folder)
    volume = next(it["configMap"] for it in pod["volumes"] if it["name"] == mount)
    program = site.folder / file
    program.write_text(get("configmap", volume["name"])["data"][file])
    program.chmod(volume["defaultMode"])

    kubeconfig = kubeconfig_of(pod["serviceAccountName"], site, kubectl)
    return f"--as=system:serviceaccount:default:{pod['serviceAccountName']}", {
        "REMORA_FENCE_COMMAND": str(program),
        "REMORA_FENCE_KUBECONFIG": str(kubeconfig),
        "PATH": f"{site.binary.parent}:{site.env['PATH']}",
    }


def test_a_terminated_container_fails_over_and_a_pod_deleted_by_force_does_not(site, kubectl):
    account, env = install_the_charts_fence_command(site, kubectl)
    for request in ["delete pods/etl-worker-0", "list pods", "get pods/other", "get secrets"]:
        command = [*kubectl, "auth", "can-i", *request.split(), account]
        assert subprocess.run(command, capture_output=True, text=True, check=False).stdout == "no\n"
    site.master("--worker-lease=5s", "--fence-timeout=1s", env=env)
    script = '[ "$REMORA_ATTEMPT" = 2 ] || { touch "$MARKS/$REMORA_WORKER.started"; sleep 600; }'
    site.apply("job", {"tasks": {"work": {"run": script}}})

    def report(name, state):
        """As the pod's node would. That node is not the test cluster's own, which runs nothing."""
        container = {"name": "worker", "image": "remora", "ready": False, "state": state}
        patch = json.dumps({"status": {"phase": "Running", "containerStatuses": [container]}})
        output(*kubectl, "patch", "pod", name, "--subresource=status", "--patch", patch)

    def create_pod(name):
        spec = {"nodeName": "far", "containers": [{"name": "worker", "image": "remora"}]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        output(*kubectl, "create", "--filename=-", input=json.dumps(pod))
        report(name, {"running": {}})

    def terminate(name):
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        report(name, {"terminated": {"exitCode": 137, "finishedAt": now}})

    def until_it_says(run, words):
        wait_for(words, lambda: words in site.remora("status", run))

    hosts, runs = {}, {}
    for name in ["etl-worker-0", "etl-worker-1"]:
        create_pod(name)
        hosts[name] = site.worker(name, has_ssh=False)
        runs[name] = site.remora("trigger", "job")
        wait_for("the task", (site.folder / f"{name}.started").exists)
        hosts[name].kill_worker()
        until_it_says(runs[name], "node far has not reported the end of container worker")
    site.worker("spare")

    output(*kubectl, "delete", "pod", "etl-worker-1", "--force", "--grace-period=0")
    hosts["etl-worker-0"].kill_tasks()
    terminate("etl-worker-0")
    wait_for("the restart", lambda: site.status(runs["etl-worker-0"])["state"] == "succeeded")

    until_it_says(runs["etl-worker-1"], "pod etl-worker-1 is gone, which is no proof")
    create_pod("etl-worker-1")
    terminate("etl-worker-1")
    until_it_says(runs["etl-worker-1"], "has replaced the worker's, which is no proof")
    assert len(site.status(runs["etl-worker-1"])["tasks"][0]["attempts"]) == 1


def test_a_worker_does_not_start_while_its_tasks_may_run_on_its_old_node(site, kubectl):
    output(*kubectl, "apply", "--filename=-", input=render("allowPlaintext=true").stdout)
    workers = json.loads(output(*kubectl, "get", "statefulset", "etl-worker", "--output=json"))
    pod = workers["spec"]["template"]["spec"]
    (check,) = pod["initContainers"]
    kubeconfig = kubeconfig_of(pod["serviceAccountName"], site, kubectl)
    data_dir = site.folder / "volume"

    def may_start_on(node):
        env = {"REMORA_NODE": node, "REMORA_DATA_DIR": str(data_dir)}
        command = [site.binary, *check["args"], "--kubeconfig", kubeconfig]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0 or "may still run" in done.stderr, done.stderr
        return done.returncode == 0

    for name in ["n1", "n2", "n3", "n4"]:
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}
        output(*kubectl, "create", "--filename=-", input=json.dumps(node))
    assert may_start_on("n4") and may_start_on("n1"), "it has no tasks"
    (data_dir / "attempts/1-a").mkdir()
    assert may_start_on("n1")

    ready = json.dumps({"status": {"conditions": [{"type": "Ready", "status": "True"}]}})
    for node, proof in [
        ("n2", ["taint", "node", "n1", "node.kubernetes.io/out-of-service=off:NoExecute"]),
        ("n3", ["delete", "node", "n2"]),
        ("n4", ["patch", "node", "n3", "--subresource=status", "--patch", ready]),
    ]:
        assert not may_start_on(node)
        output(*kubectl, *proof)
        assert may_start_on(node)
