"""`remora import dolphinscheduler --url`, against a mock of each version and against a real 3.1.1."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import threading
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from cluster import cluster as cluster_with_database
from dolphinscheduler_api import Api, Project
from dolphinscheduler_mock import TOKEN, Mock, Reply, dependent, error, serving, shell, sql, task
from support import Site, binary, free_port

VERSIONS = ["2.0.9", "3.0.6", "3.1.9", "3.2.2", "3.3.2", "3.4.1"]
JAR = bytes(range(256)) * 40
PASSWORD = "hunter2"


class Folder:
    """Where `remora import` writes."""

    def __init__(self, parent: Path, url: str, token: str = TOKEN) -> None:
        self.path, self.url = parent / "estate" / "out", url
        self.env = {**os.environ, "REMORA_DOLPHINSCHEDULER_TOKEN": token}

    def command(self, *flags: str) -> list[str]:
        source = ["import", "dolphinscheduler", "--url", self.url]
        return [str(binary()), *source, "--out", str(self.path), *flags]

    def run(self, *flags: str, code: int = 0, prefix: tuple[str, ...] = ()) -> str:
        command = [*prefix, *self.command(*flags)]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, check=False)
        said = done.stdout + done.stderr
        assert done.returncode == code, said
        assert TOKEN not in said and PASSWORD not in said
        return said

    def __getitem__(self, name: str) -> str:
        return (self.path / name).read_text()

    def files(self) -> dict[str, bytes]:
        found = (it for it in self.path.rglob("*") if it.is_file())
        return {str(it.relative_to(self.path)): it.read_bytes() for it in found}

    def assert_no_secret(self, *secrets: str) -> None:
        for name, contents in self.files().items():
            assert not any(it.encode() in contents for it in secrets), name

    def apply_to(self, cluster) -> None:
        """Follows APPLY.md."""
        for line in self["APPLY.md"].splitlines():
            if line.startswith("remora apply"):
                _, _, folder, *flags = shlex.split(line)
                cluster.remora("apply", str(self.path / folder), *flags)


def has(text: str, *parts: str) -> None:
    for part in parts:
        assert part in text, text


def estate(version: str) -> Mock:
    """Two projects that wait for each other, with one of everything."""
    mock = Mock(version)
    mock.projects = {1: "Sales team", 2: "数仓", 3: "idle"}
    mock.parameters = {1: {"region": "north"}, 2: {"region": "south"}}
    options = {"sslmode": "require", "currentSchema": "mart", "sslpassword": PASSWORD}
    address = "jdbc:postgresql://db1:5433"
    warehouse = mock.data_source("ware house", "POSTGRESQL", address, "sales", other=options)
    config = f"export TOOLS=/opt/tools\nexport PATH=$TOOLS/bin:$PATH\nexport DB_PWD={PASSWORD}\n"
    mock.environments = [
        {"id": 1, "code": 71, "name": "tools", "config": config},
        {"id": 2, "code": 72, "name": "plain", "config": "export GREETING='hello there'"},
    ]
    mock.task_groups = [{"id": 5, "name": "heavy jobs", "groupSize": 3, "status": 1}]
    mail = {"serverHost": "mail1", "serverPort": "25", "sender": "ds@example.com", "User": "ds"}
    mail |= {"receivers": "a@example.com,b@example.com", "enableSmtpAuth": "true"}
    mock.alert_instance("mail", "Email", Password=PASSWORD, **mail)
    mock.alert_instance("ding", "DingTalk", WebHook=f"https://ding.example.com/?t={PASSWORD}")
    mock.alert_instance("pager script", "Script", path="/opt/page.sh")
    mock.alert_groups = [{"id": 9, "groupName": "on call", "alertInstanceIds": "1,2,3"}]

    files = [mock.file("lib/job.jar", JAR), mock.file("conf/job.json", b'{"tasks": {"a": 1}}')]
    group = {"taskGroupId": 5} if mock.version >= (3, 0) else {}
    spark = {"mainJar": files[0], "mainClass": "Job", "programType": "JAVA"}
    orders = [
        shell(1, "extract", "extract.sh ${region}", files, environmentCode=71, **group),
        sql(2, "load", "POSTGRESQL", warehouse),
        task(3, "crunch", "SPARK", spark),
        dependent(4, "stock", 2, 21, "last1Days"),
    ]
    mock.define(1, 11, "orders", orders)
    mock.schedule(11, "etl", warningType="FAILURE", warningGroupId=9)
    mock.define(1, 12, "report", [mock.sub_workflow(1, "greet", 22)])
    mock.define(2, 21, "stock", [dependent(1, "orders", 1, 11)])
    mock.schedule(21, releaseState="OFFLINE")
    script = 'echo "$GREETING ${region} $(cksum < lib/job.jar)"'
    mock.define(2, 22, "greet", [shell(1, "say", script, files, environmentCode=72)])
    mock.schedule(22)
    return mock


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_is_read_with_all_that_an_export_lacks(version, tmp_path):
    with serving(estate(version)) as mock:
        out = Folder(tmp_path, mock.url + "/ui/#/home")
        out.run("-p", "region=given")
    assert {method for method, _ in mock.requests} == {"GET"}
    out.assert_no_secret(TOKEN, PASSWORD, "******")
    orders = out["Sales-team/orders.yaml"]
    has(
        orders,
        "shared_with: [数仓]",
        "workflow: 数仓/stock",
        "run_as: etl",
        "starts_disabled: true",
    )
    has(orders, "- {connection: alerts-mail, events: [failed]}", "DB_PWD: tools-db-pwd")
    has(orders, ". ./environments/tools.sh", 'set search_path to "mart"', "connection: ware-house")
    has(
        out["Sales-team/settings/connections.yaml"],
        "name: ware-house\ntype: sql\nwith:\n  engine: postgres\n  host: db1\n  port: 5433\n"
        "  database: sales\n  user: etl\n  password: {secret: ware-house-password}\n  tls: require\n",
        "to: [a@example.com, b@example.com]",
        "url: {secret: alerts-ding-url}",
        "{{ vars.yarn_url }}",
    )
    has(out["APPLY.md"], "remora secret set ware-house-password --namespace Sales-team")
    has(out["REPORT.md"], "sslpassword", "pager script", "schedule is off there")
    assert ("--release" in out["REPORT.md"]) == ((3, 0) <= mock.version < (3, 2))
    [jar] = (out.path / "Sales-team/files").rglob("job.jar")
    assert jar.read_bytes() == JAR
    if mock.version >= (3, 0):
        has(orders, "pool: heavy-jobs")
        assert out["Sales-team/settings/pools.yaml"] == "kind: pool\nname: heavy-jobs\nslots: 3\n"
    if mock.version >= (3, 2):
        has(orders, "{{ vars.region }}")
        has(out["数仓/settings/variables.yaml"], "region: south")
    else:
        has(orders, "region: given")
    originals = map(json.loads, out["ORIGINALS.jsonl"].splitlines())
    is_on = {it["workflow"]: it["original"]["is_on"] for it in originals}
    assert is_on == {"Sales-team/orders": True, "数仓/stock": False, "数仓/greet": True}
    assert "schedule" not in out["Sales-team/数仓-greet.yaml"]
    assert not any(
        it["topic"] == "not_carried" for it in map(json.loads, out["NOTES.jsonl"].splitlines())
    )


def test_the_output_applies_a_project_at_a_time_and_runs(cluster, tmp_path):
    with serving(estate("3.4.1")) as mock:
        out = Folder(tmp_path, mock.url)
        out.run()
    out.apply_to(cluster)
    cluster.worker("w1")
    checksum = subprocess.run(["cksum"], input=JAR, capture_output=True, check=True).stdout.decode()
    # The copy keeps the parameter of its own project.
    for parent, child in [
        ("Sales-team/report", "Sales-team/数仓-greet"),
        ("数仓/greet", "数仓/greet"),
    ]:
        cluster.remora("trigger", parent, "--wait")
        [run] = json.loads(cluster.remora("runs", "--workflow", child, "--json"))
        has(cluster.remora("logs", str(run["id"]), "say"), f"hello there south {checksum.strip()}")
    for name in ("Sales-team", "数仓"):
        again = cluster.remora("apply", str(out.path / name), "--namespace", name, "--json")
        assert {it["change"] for it in json.loads(again)} == {"unchanged"}


def test_each_kind_of_data_source_keeps_its_way_to_connect(tmp_path):
    mock = Mock("3.2.2")
    mock.projects = {1: "p"}
    zookeeper = {"serviceDiscoveryMode": "zooKeeper", "zooKeeperNamespace": "hs2"}
    kerberos = {"principal": "hive/_HOST@A.COM", "loginUserKeytabUsername": "etl@A.COM"}
    sources = [
        ("HIVE", "jdbc:hive2://z1:2181,z2:2181", "dw", {"other": zookeeper}),
        ("HIVE", "jdbc:hive2://h:10000", "dw", {**kerberos, "loginUserKeytabPath": "/etl.keytab"}),
        ("SPARK", "jdbc:hive2://s:10000", "dw;principal=spark/_HOST@A.COM", {}),
        ("TRINO", "jdbc:trino://t:8443", "lake/sales", {"other": {"SSL": "true"}}),
        ("DORIS", "jdbc:mysql:loadbalance://d1:9030,d2:9030", "dw", {}),
    ]
    tasks = [
        sql(n, f"t{n}", kind, mock.data_source(f"s{n}", kind, address, database, **more))
        for n, (kind, address, database, more) in enumerate(sources, 1)
    ]
    oracle = mock.data_source("o", "ORACLE", f"jdbc:oracle:thin:etl/{PASSWORD}@//o:1521", "erp")
    copy = {"customConfig": 0, "dsType": "ORACLE", "dataSource": oracle, "sql": "select a from t"}
    copy |= {"dtType": "MYSQL", "dataTarget": 5, "targetTable": "t"}
    key = json.dumps({"user": "ops", "host": "edge", "port": 2222, "privateKey": PASSWORD})
    mock.data_sources.append({"id": 9, "name": "edge", "type": "SSH", "connectionParams": key})
    tasks += [
        task(6, "copy", "DATAX", copy),
        task(7, "remote", "REMOTESHELL", {"type": "SSH", "datasource": 9, "rawScript": "true"}),
        task(8, "cli", "HIVECLI", {"hiveCliTaskExecutionType": "SCRIPT", "hiveSqlScript": "use a"}),
        task(9, "pod", "K8S", {"image": "job"}),
        task(10, "job", "FLINK", {"programType": "JAVA", "mainJar": mock.file("job.jar", JAR)}),
    ]
    mock.define(1, 1, "all", tasks)
    with serving(mock):
        out = Folder(tmp_path, mock.url)
        out.run()
    out.assert_no_secret(PASSWORD)
    assert "not imported" not in out["p/all.yaml"]
    has(out["p/all.yaml"], "jdbc:oracle:thin:@//o:1521/erp", "ssh://ops@edge:2222", "edge-key")
    has(
        out["p/settings/connections.yaml"],
        'servers: ["z1:2181", "z2:2181"]\n    namespace: hs2',
        "principal: etl@A.COM\n    keytab: /etl.keytab\n  service_principal: hive/_HOST@A.COM",
        "kerberos: {}\n  service_principal: spark/_HOST@A.COM",
        "url: https://t:8443\n  user: etl\n  password: {secret: s4-password}\n  catalog: lake",
        "engine: doris\n  host: d1",
    )
    has(out["REPORT.md"], "`s5` has only the first of its servers")
    subprocess.run([binary(), "validate", out.path / "p"], check=True)


def test_no_password_and_no_token_is_written_and_no_path_leaves_the_folder(tmp_path):
    mock = Mock("3.2.2")
    mock.projects = {1: "../p"}
    hidden = [
        ("MYSQL", f"jdbc:mysql://root:{PASSWORD}@db:3306", "d", {}),
        ("MYSQL", f"jdbc:mysql://root:1?x/{PASSWORD};@@db:3306", "d", {}),
        ("MYSQL", "jdbc:mysql://db:3306", f"d?password=a@b&{PASSWORD}=c&useSSL=true", {}),
        ("MYSQL", "jdbc:mysql://db:3306", "d", {"other": {"x": f"1&password={PASSWORD}"}}),
        ("MYSQL", "jdbc:mysql://db:3306", "d", {"password": PASSWORD}),
        ("POSTGRESQL", f"jdbc:postgresql://db:5432/d?password={PASSWORD}@x", "", {}),
        ("CLICKHOUSE", "jdbc:clickhouse://db:8123", "d", {"other": {"ssl": f"true;p={PASSWORD}"}}),
    ]
    sources = [
        (kind, mock.data_source(f"s{n}", kind, address, database, **more))
        for n, (kind, address, database, more) in enumerate(hidden)
    ]
    mock.define(1, 1, "sql", [sql(n, f"t{n}", kind, n) for kind, n in sources])
    names = ["../../../escaped", "a/../../../../escaped", "/escaped", "a\\..\\escaped"]
    files = [mock.file(name, b"x") for name in names] + [mock.file("call.sh", TOKEN.encode())]
    files.append({"resourceName": "file:/dolphinscheduler/../resources/escaped"})
    mock.define(1, 2, "files", [shell(n, f"t{n}", "true", [it]) for n, it in enumerate(files, 1)])
    mock.define(1, 3, "../api", [shell(1, "call", f"curl -H 'token: {TOKEN}' $DS")])
    with serving(mock):
        out = Folder(tmp_path, mock.url)
        out.run()
    out.assert_no_secret(TOKEN, PASSWORD)
    assert out["p/settings/connections.yaml"].count("host: db\n") == len(hidden)
    assert not list(tmp_path.rglob("*escaped*"))
    has(out["p/api.yaml"], "not imported: it holds the import's token")
    has(out["REPORT.md"], "its name is no path within a folder")


def test_running_it_again_shows_changes_keeps_edits_and_keeps_names(tmp_path):
    mock = Mock("3.1.9")
    mock.projects = {1: "a", 2: "b"}
    for code, name in enumerate(["x y", "changed", "both", "edited", "gone", "deleted"], 10):
        mock.define(1, code, name, [shell(1, "t", "echo one"), shell(2, "u", "true")])
    mock.define(1, 20, "data", [shell(1, "t", "true", [mock.file("job.json", b"{}")])])
    mock.schedule(10)
    mock.define(2, 30, "other", [shell(1, "t", "true")])
    with serving(mock):
        out = Folder(tmp_path, mock.url)
        out.run("--project", "a")
        assert not (out.path / "b").exists()
        first = out.files()
        mock.workflows[11]["taskDefinitionList"].reverse()
        has(out.run("--project", "a"), "Nothing has changed there")
        assert out.files() == first

        mock.projects[1] = "renamed"
        mock.define(1, 5, "x-y", [shell(1, "t", "echo newcomer")])
        for code, name in [(11, "changed"), (12, "both")]:
            mock.define(1, code, name, [shell(1, "t", "echo two"), shell(2, "u", "true")])
        mock.define(1, 20, "data", [shell(1, "t", "true")])
        del mock.workflows[14]
        mock.schedules[10]["releaseState"] = "OFFLINE"
        for name in ("both", "edited"):
            (out.path / f"a/{name}.yaml").write_text("# mine\n" + out[f"a/{name}.yaml"])
        (out.path / "a/deleted.yaml").unlink()
        before = out.files()
        changes = json.loads(out.run("--project", "b", "--dry-run", "--json"))["changes"]
        assert out.files() == before
        assert {it["path"]: it["change"] for it in changes["files"]} == {
            "a/x-y-2.yaml": "added",
            "b/other.yaml": "added",
            "a/changed.yaml": "changed",
            "a/data.yaml": "changed",
            "a/both.yaml": "conflict",
            "a/edited.yaml": "edited",
            "a/deleted.yaml": "deleted",
            "a/gone.yaml": "gone",
            "a/files/job.json": "gone",
        }
        said = out.run("--project", "b")
        has(said, "-    run: echo one\n    +    run: echo two", "switched off there: a/x-y")
        after = out.files()
        for name in ("x-y", "both", "edited", "gone"):
            assert after[f"a/{name}.yaml"] == before[f"a/{name}.yaml"]
        assert "a/deleted.yaml" not in after
        has(out["a/changed.yaml"] + out["a/both.yaml.new"], "echo two")
        subprocess.run([binary(), "validate", out.path / "a"], check=True, capture_output=True)

        has(out.run(), "Merge a/both.yaml.new")
        (out.path / "a/both.yaml.new").unlink()
        assert "Merge" not in out.run()
        mock.projects = {7: "another estate"}
        has(out.run(code=2), "none of the projects")


def test_nothing_is_dropped_or_repeated_while_the_source_changes_and_stumbles(tmp_path):
    mock = Mock("3.1.9")
    mock.projects = {1: "p"}
    for number in range(350):
        mock.data_source(f"s{number}", "MYSQL", "jdbc:mysql://db:3306", "d")
    mock.define(1, 1, "all", [sql(n, f"t{n}", "MYSQL", n) for n in range(2, 351)])
    mock.define(1, 2, "doomed", [shell(1, "t", "true")])
    stumbles = [Reply(status=503), Reply(b'{"co', headers={"Content-Length": "99"})]
    once = {"projects/1/process-definition/1": stumbles, "alert-groups/list": [error(10000, "db")]}

    def intercept(path, query):
        if path == "datasources" and query["pageNo"] == "2" and mock.data_sources[0]["id"] == 1:
            # One that was read goes and another comes, so the total stays, and one slips past.
            mock.data_sources.append({**mock.data_sources.pop(0), "id": 999})
        if path == "projects/1/process-definition/2":
            del mock.workflows[2]
            mock.define(1, 3, "late", [shell(1, "t", "true")])
        return once[path].pop() if once.get(path) else None

    mock.intercept = intercept
    with serving(mock):
        out = Folder(tmp_path, mock.url)
        report = json.loads(out.run("--json"))
    assert report["workflows"] == ["p/all", "p/late"]
    assert out["p/settings/connections.yaml"].count("kind: connection") == 349
    assert not any(once.values())


def test_a_token_that_sees_only_a_part_is_said_so(tmp_path):
    mock = estate("3.1.9")
    mock.is_admin, mock.data_sources = False, []
    del mock.projects[2]
    with serving(mock):
        out = Folder(tmp_path, mock.url)
        has(out.run("--project", "数仓", code=2), "sees no project `数仓`, only: Sales team, idle")
        has(out.run(), "warning: the token may see only part of the estate")
    has(out["REPORT.md"], "only part of the estate")
    assert out["Sales-team/orders.yaml"].count("or the token does not see it") == 2


def test_a_fault_gives_a_clear_error_and_leaves_nothing(tmp_path):
    with serving(estate("3.2.2")) as mock, serving(Mock("3.2.2")) as elsewhere:
        out = Folder(tmp_path, mock.url)

        def assert_all_fail():
            for where, reply, message in [
                ("projects", Reply(status=401), "refuses the token"),
                ("projects", Reply(status=404), "usually ends in /dolphinscheduler"),
                ("projects", Reply(b"<html>Sign in"), "is a web page"),
                ("projects", Reply(b"", 302, {"Location": elsewhere.url}), "follows no redirect"),
                ("resources/download", Reply(status=401), "expired or was withdrawn meanwhile"),
                ("datasources", Reply(b'{"code": 0, "da'), "`datasources` is not JSON"),
                ("datasources", Reply(b'{"code": 0, "data": 7}'), "`datasources` cannot be read"),
                ("datasources", Reply(b" " * (33 << 20)), "larger than 32 MiB"),
                ("projects/2/process-definition/21", error(1, f"bad {TOKEN}"), "error 1: bad"),
            ]:
                mock.intercept = lambda path, _, fault={where: reply}: fault.get(path)
                has(out.run(code=2), message, "Nothing was written")
            mock.intercept = lambda *_: None
            # No file may grow past 4 KiB.
            full = ("bash", "-c", 'trap "" XFSZ; ulimit -f 4; exec "$@"', "-")
            has(out.run(code=2, prefix=full), "cannot write")

            reached, ended = threading.Event(), threading.Event()

            def hang(path, _):
                if path == "resources/download":
                    reached.set()
                    ended.wait(90)

            mock.intercept = hang
            with subprocess.Popen(out.command(), env=out.env, stderr=subprocess.PIPE) as process:
                try:
                    assert reached.wait(90)
                    has(out.run(code=2), "another import is writing")
                finally:
                    process.send_signal(signal.SIGINT)
                    said = process.communicate()[1].decode()
                    ended.set()
            assert (process.returncode, said) == (
                130,
                "error: interrupted, so nothing was written\n",
            )
            mock.intercept = lambda *_: None

        assert_all_fail()
        assert not list(tmp_path.iterdir())
        out.run()
        before = out.files()
        mock.define(1, 12, "report", [shell(1, "t", "echo changed")])
        assert_all_fail()
        assert out.files() == before
        assert elsewhere.requests == []

    away = Folder(tmp_path / "away", f"http://127.0.0.1:{free_port()}/dolphinscheduler")
    has(away.run(code=3), "did not answer", "refused", "tried 3 times")
    away.url = away.url.replace("//", f"//admin:{PASSWORD}@")
    has(away.run(code=2), "takes no user, password or query")
    assert not (tmp_path / "away").exists()


def test_an_import_from_a_file_that_fills_the_disk_leaves_nothing(tmp_path):
    (tmp_path / "crontab").write_text(f"0 1 * * * small.sh\n0 2 * * * zlarge.sh {'x' * 5000}\n")
    script = 'trap "" XFSZ; ulimit -f 4; exec "$0" import crontab crontab --format user --out a/b'
    done = subprocess.run(
        ["bash", "-c", script, binary()], cwd=tmp_path, capture_output=True, check=False
    )
    assert done.returncode == 2 and b"cannot write a/b/" in done.stderr
    assert [it.name for it in tmp_path.iterdir()] == ["crontab"]


def upload(api: Api, name: str, contents: bytes) -> int:
    fields = {"type": "FILE", "name": name, "pid": "-1", "currentDir": "/"}
    head = '--edge\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n'
    body = "".join(head.format(key, "") + f"{value}\r\n" for key, value in fields.items())
    body += head.format("file", f'; filename="{name}"')
    headers = {"Content-Type": "multipart/form-data; boundary=edge"}
    api.send("resources", body.encode() + contents + b"\r\n--edge--\r\n", headers)
    return next(it["id"] for it in api.get("resources/list", type="FILE") if it["name"] == name)


@pytest.fixture
def real(tmp_path):
    """The ready.json of a real one: that in REMORA_TEST_DOLPHINSCHEDULER, or else a new one's."""
    if running := os.environ.get("REMORA_TEST_DOLPHINSCHEDULER"):
        yield json.loads((Path(running) / "ready.json").read_text())
        return
    if "REMORA_TEST_DOLPHINSCHEDULER_SOURCE" not in os.environ:
        pytest.skip("needs REMORA_TEST_DOLPHINSCHEDULER_SOURCE: see scripts/dolphinscheduler")
    with contextlib.ExitStack() as stack:
        yield Site(tmp_path, stack, binary()).start_engine("dolphinscheduler")


@pytest.fixture
def with_database():
    """A cluster whose PostgreSQL can also serve as a data source."""
    with cluster_with_database() as started:
        (started.folder / "key").write_text(os.urandom(32).hex())
        started.master(0, "--secret-key-file", str(started.folder / "key"))
        yield started


@pytest.mark.slow
def test_a_real_dolphinscheduler_is_imported_applied_and_run(real, with_database, tmp_path):
    cluster = with_database
    api, own = Api.with_token(real["url"], real["token"]), f"l{uuid.uuid4().hex[:6]}"
    sales, data = (Project(api, f"{own} {it}", real["tenant"]) for it in ("sales", "data"))
    api.post("tenants", tenantCode=own, queueId=1)
    # It takes only a data source that it can reach.
    database = urlsplit(cluster.database_url)
    source = {"type": "POSTGRESQL", "name": own, "host": database.hostname, "port": database.port}
    source |= {"userName": "remora", "password": database.password, "database": "postgres"}
    other = {"sslpassword": PASSWORD, "currentSchema": "pg_catalog"}
    api.post_json("datasources", source | {"other": other})
    listed = api.get("datasources/list", type="POSTGRESQL")
    [source_id] = (it["id"] for it in listed if it["name"] == own)
    config = "export GREETING=hello\nexport LOUD=$GREETING!"
    environment = api.post("environment/create", name=own, config=config, description="d")
    api.post("task-group/create", name=own, projectCode=sales.code, description="d", groupSize=2)
    [group] = api.get("task-group/list-paging", name=own, pageNo=1, pageSize=9)["totalList"]
    plugins = api.get("ui-plugins/query-by-type", pluginType="ALERT")
    [slack] = (it["id"] for it in plugins if it["pluginName"] == "Slack")
    form = [
        {"field": "webHook", "type": "input", "value": f"http://127.0.0.1:{free_port()}/{PASSWORD}"}
    ]
    instance = {"pluginDefineId": slack, "instanceName": own, "pluginInstanceParams": form}
    instance_id = api.post("alert-plugin-instances", **instance)["id"]
    alerts = api.post("alert-groups", groupName=own, alertInstanceIds=str(instance_id))["id"]
    files = [{"id": upload(api, f"{own}.jar", JAR)}]

    codes = iter(api.get(f"{data.path}/task-definition/gen-task-codes", genNum=5))
    placed = {"environmentCode": environment, "taskGroupId": group["id"]}
    say = shell(next(codes), "say", f'echo "$LOUD $(wc -c < {own}.jar)"', files, **placed)
    greet = data.define("greet", [say], {})
    call = task(next(codes), "call", "SUB_PROCESS", {"processDefinitionCode": greet})
    check = "select 1 / (current_schema() = 'pg_catalog')::int"
    sales.define("report", [call, sql(next(codes), "load", "POSTGRESQL", source_id, check)], {})
    sales.tenant = own
    tasks = [dependent(next(codes), "wait", data.code, greet), shell(next(codes), "work", "true")]
    orders = sales.define("orders", tasks, {})
    times = {"startTime": "2090-01-01 00:00:00", "endTime": "2095-01-01 00:00:00"}
    times |= {"crontab": "0 0 4 * * ? *", "timezoneId": "Asia/Shanghai"}
    options = {"schedule": times, "warningType": "FAILURE", "warningGroupId": alerts}
    schedule = api.post(f"{sales.path}/schedules", processDefinitionCode=orders, **options)["id"]

    out = Folder(tmp_path, real["url"], real["token"])
    has(out.run("--project", f"{own} sales"), f"`{own} data` is imported too")
    out.assert_no_secret(real["token"], PASSWORD, database.password)
    has(
        out[f"{own}-sales/orders.yaml"],
        f"run_as: {own}",
        f"workflow: {own}-data/greet",
        f"connection: alerts-{own}",
        'start: "2090-01-01 00:00:00"',
    )
    has(out[f"{own}-sales/settings/connections.yaml"], "database: postgres", "preset: slack")
    has(out[f"{own}-data/settings/pools.yaml"], "slots: 2")
    assert (out.path / f"{own}-data/files/{own}.jar").read_bytes() == JAR
    has(out.run("--project", f"{own} sales"), "Nothing has changed there")
    api.post(f"{sales.path}/schedules/{schedule}/online")
    has(out.run("--project", f"{own} sales"), f"switched on there: {own}-sales/orders")

    out.apply_to(cluster)
    secret = [binary(), "secret", "set", f"{own}-password", "--namespace", f"{own}-sales"]
    subprocess.run(secret, input=database.password, text=True, env=cluster.env, check=True)
    cluster.worker("w1", *([] if real["tenant"] == "root" else ["--run-as", real["tenant"]]))
    cluster.remora("trigger", f"{own}-sales/report", "--wait")
    [run] = json.loads(
        cluster.remora("runs", "--workflow", f"{own}-sales/{own}-data-greet", "--json")
    )
    has(cluster.remora("logs", str(run["id"]), "say"), f"hello! {len(JAR)}")
    has(Folder(tmp_path / "stranger", real["url"], "0" * 32).run(code=2), "refuses the token")
