"""The servers that scripts/hive runs: one that speaks HiveServer2's protocol, slapd and ZooKeeper."""

import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from xml.sax.saxutils import escape

import hadoop
from engine import (
    SCRIPTS,
    Engine,
    Failure,
    cached,
    call,
    fetch_jars,
    free_ports,
    java_8_home,
    java_home,
    loopback_library,
)
from support import output

FILES = SCRIPTS / "hive.d"
USER, PASSWORD = "etl", "test-ldap-password"
PEOPLE = "dc=remora,dc=test"
KEYSTORE_PASSWORD = "test-keystore"


@dataclass(frozen=True)
class Options:
    """What scripts/hive describes in its usage."""

    server: str = "spark"
    transport: str = "binary"
    tls: bool = False
    kerberos: Mapping[str, str] | None = None
    ldap: bool = False
    zookeeper: bool = False
    hadoop_conf: str | None = None
    conf: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Installation:
    spark_home: Path
    gate_jar: Path
    java_home: Path
    # HiveServer2's jars, as a class path. Spark's Thrift server has none.
    hive_jars: str | None


def install(server: str) -> Installation:
    spark = hadoop.install().spark_home
    source = hadoop.JOBS / "Gate.java"
    gate = cached("hive/gate", [source], lambda to: build_gate(to, source, spark)) / "gate.jar"
    if server == "spark":
        return Installation(spark, gate, java_home(), None)
    pom = FILES / f"{server}.xml"
    if not pom.exists():
        raise Failure(f"there is no server {server}: choose spark or hive-4")
    jars = cached(f"hive/{server}", [pom], lambda to: fetch_hive(pom, to))
    java = java_8_home()
    return Installation(spark, gate, java, f"{jars}/first/*:{jars}/*")


def build_gate(folder: Path, source: Path, spark_home: Path) -> None:
    classes, tools = folder / "classes", java_home() / "bin"
    options = ["-proc:none", "-nowarn", "--release", "8", "-cp", f"{spark_home}/jars/*"]
    call(tools / "javac", *options, "-d", classes, source)
    call(tools / "jar", "cf", folder / "gate.jar", "-C", classes, ".")


def fetch_hive(pom: Path, folder: Path) -> None:
    fetch_jars(pom, folder)
    # Maven brings several copies of some classes. These are the ones that Hive's own script picks.
    (folder / "first").mkdir()
    for pattern in ["hive-exec-*", "javax.servlet-api-*", "log4j-slf4j-impl-*", "log4j-1.2-api-*"]:
        for jar in folder.glob(pattern):
            jar.rename(folder / "first" / jar.name)


class HiveServer(Engine):
    """One server, with its metastore in Derby."""

    # A new metastore is slow to make on a busy machine.
    start_timeout_s = 540

    def __init__(self, folder: Path, installation: Installation, options: Options) -> None:
        super().__init__(folder)
        self.installation, self.options = installation, options
        self.conf = folder / "conf"
        self.ports = free_ports(["thrift", "ldap", "zookeeper"])
        self.facts: dict[str, object] = {
            "host": "localhost",
            "port": self.ports["thrift"],
            "transport": options.transport,
        }
        # These favour a quick start over speed, and keep name lookups off the network.
        self.java_options = [
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "-XX:-UsePerfData",
            "-Djava.net.preferIPv4Stack=true",
            f"-Djdk.net.hosts.file={self.conf}/hosts",
            f"-Djava.io.tmpdir={folder}/tmp",
        ]
        if options.kerberos:
            self.java_options.append(f"-Djava.security.krb5.conf={options.kerberos['krb5_conf']}")

    def start(self) -> None:
        for folder in (self.conf, self.folder / "tmp"):
            folder.mkdir(exist_ok=True)
        (self.conf / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
        site = self.common_site()
        if self.options.tls:
            site |= self.make_certificate()
        if self.options.kerberos:
            site |= self.use_kerberos(self.options.kerberos)
        if self.options.ldap:
            site |= self.start_slapd()
        if self.options.zookeeper:
            site |= self.start_zookeeper()
        if self.installation.hive_jars:
            self.start_hive(site, self.installation.hive_jars)
        else:
            self.start_spark(site)

    def common_site(self) -> dict[str, str]:
        port = str(self.ports["thrift"])
        return {
            "hive.server2.thrift.bind.host": "localhost",
            "hive.server2.thrift.port": port,
            "hive.server2.thrift.http.port": port,
            "hive.server2.transport.mode": self.options.transport,
            "hive.server2.enable.doAs": "false",
            "hive.server2.logging.operation.log.location": f"{self.folder}/tmp/operations",
            "hive.exec.scratchdir": f"file://{self.folder}/tmp/scratch",
            "hive.exec.local.scratchdir": f"{self.folder}/tmp/local",
        }

    def make_certificate(self) -> dict[str, str]:
        store, ca_file = self.conf / "keystore.jks", self.conf / "ca.pem"
        keytool = java_home() / "bin" / "keytool"
        which = ["-alias", "server", "-keystore", str(store), "-storepass", KEYSTORE_PASSWORD]
        if not store.exists():
            subject = ["-dname", "CN=localhost", "-ext", "san=dns:localhost"]
            key = ["-keyalg", "RSA", "-storetype", "JKS", "-keypass", KEYSTORE_PASSWORD]
            call(keytool, "-genkeypair", *which, *subject, *key)
            call(keytool, "-exportcert", *which, "-rfc", "-file", ca_file)
        self.facts["ca_file"] = str(ca_file)
        return {
            "hive.server2.use.SSL": "true",
            "hive.server2.keystore.path": str(store),
            "hive.server2.keystore.password": KEYSTORE_PASSWORD,
        }

    def use_kerberos(self, kerberos: Mapping[str, str]) -> dict[str, str]:
        if not self.options.hadoop_conf:
            write_site(self.conf / "core-site.xml", {"hadoop.security.authentication": "kerberos"})
        return {
            # Hive reads even a local result only if it knows who would renew its tokens.
            **(
                {}
                if self.options.hadoop_conf
                else {"yarn.resourcemanager.principal": kerberos["principal"]}
            ),
            "hive.server2.authentication": "KERBEROS",
            "hive.server2.authentication.kerberos.principal": kerberos["principal"],
            "hive.server2.authentication.kerberos.keytab": kerberos["keytab"],
        }

    def start_slapd(self) -> dict[str, str]:
        """The one account is the directory's administrator, who needs no entry and no schema."""
        path = output(SCRIPTS / "provide", "slapd")
        url, settings = f"ldap://127.0.0.1:{self.ports['ldap']}", self.conf / "slapd.conf"
        (self.folder / "ldap").mkdir(exist_ok=True)
        settings.write_text(
            "attributetype ( 0.9.2342.19200300.100.1.25 NAME 'dc' EQUALITY caseIgnoreIA5Match"
            " SYNTAX 1.3.6.1.4.1.1466.115.121.1.26 )\n"
            f'database ldif\ndirectory "{self.folder}/ldap"\nsuffix "{PEOPLE}"\n'
            f'rootdn "uid={USER},{PEOPLE}"\nrootpw {PASSWORD}\n'
        )
        self.spawn("slapd", ["slapd", "-d", "none", "-f", settings, "-h", url], {"PATH": path})
        self.facts |= {"user": USER, "password": PASSWORD}
        return {
            "hive.server2.authentication": "LDAP",
            "hive.server2.authentication.ldap.url": url,
            "hive.server2.authentication.ldap.baseDN": PEOPLE,
        }

    def start_zookeeper(self) -> dict[str, str]:
        port, settings = self.ports["zookeeper"], self.conf / "zoo.cfg"
        settings.write_text(
            f"dataDir={self.folder}/zookeeper\nclientPortAddress=127.0.0.1\nclientPort={port}\n"
            "admin.enableServer=false\nminSessionTimeout=60000\nmaxSessionTimeout=120000\n"
        )
        java = [f"{java_home()}/bin/java", "-Xmx128m", *self.java_options]
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        jars = f"{self.installation.spark_home}/jars/*"
        self.spawn("zookeeper", [*java, "-cp", jars, main, settings], {})
        self.facts["zookeeper"] = f"127.0.0.1:{port}"
        return {
            "hive.server2.support.dynamic.service.discovery": "true",
            "hive.zookeeper.quorum": f"127.0.0.1:{port}",
            "hive.zookeeper.kerberos.enabled": "false",
            "hive.zookeeper.connection.max.retries": "10",
        }

    def start_spark(self, site: dict[str, str]) -> None:
        conf = {
            "spark.master": "local[2]",
            "spark.ui.enabled": "false",
            "spark.driver.memory": "768m",
            "spark.driver.extraClassPath": str(self.installation.gate_jar),
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.warehouse.dir": f"file://{self.folder}/warehouse",
        }
        if kerberos := self.options.kerberos:
            conf["spark.kerberos.principal"] = kerberos["principal"]
            conf["spark.kerberos.keytab"] = kerberos["keytab"]
        for name, value in self.options.conf.items():
            (conf if name.startswith("spark.") else site)[name] = value
        write_site(self.conf / "hive-site.xml", site)
        command = [f"{self.installation.spark_home}/bin/spark-submit"]
        command += [f"--conf={name}={value}" for name, value in conf.items()]
        command += ["--class", "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2"]
        env = {
            "SPARK_HOME": str(self.installation.spark_home),
            "SPARK_CONF_DIR": str(self.conf),
            "SPARK_LOCAL_IP": "127.0.0.1",
        }
        self.spawn("server", [*command, "spark-internal"], env | self.env())

    def start_hive(self, site: dict[str, str], jars: str) -> None:
        jars += f":{self.installation.gate_jar}"
        site |= {
            "hive.server2.webui.port": "0",
            "hive.async.log.enabled": "false",
            "hive.metastore.warehouse.dir": f"file://{self.folder}/warehouse",
            "hive.metastore.schema.verification": "false",
            "datanucleus.schema.autoCreateAll": "true",
            "hive.notification.event.poll.interval": "0",
            "hive.scheduled.queries.executor.enabled": "false",
            "hive.server2.materializedviews.registry.impl": "DUMMY",
            "hive.stats.autogather": "false",
            "hive.stats.column.autogather": "false",
            # Without a cluster, jobs run inside the server.
            "hive.execution.engine": "mr",
            "hive.exec.submit.local.task.via.child": "false",
            # On one, containers share this disk, and run on the server's own Java and jars.
            "tez.ignore.lib.uris": "true",
            "tez.cluster.additional.classpath.prefix": jars,
            "tez.am.launch.env": f"JAVA_HOME={self.installation.java_home}",
            "tez.task.launch.env": f"JAVA_HOME={self.installation.java_home}",
            "tez.am.launch.cmd-opts": "-Xmx384m",
            "tez.task.launch.cmd-opts": "-Xmx384m",
            "tez.am.tez-ui.webservice.enable": "false",
            "hive.user.install.directory": f"file://{self.folder}/tmp",
            **self.options.conf,
        }
        write_site(self.conf / "hive-site.xml", site)
        java = [f"{self.installation.java_home}/bin/java", "-Xmx768m"]
        class_path = os.pathsep.join(filter(None, [str(self.conf), self.options.hadoop_conf, jars]))
        main = "org.apache.hive.service.server.HiveServer2"
        self.spawn("server", [*java, "-cp", class_path, main], self.env())

    def env(self) -> dict[str, str]:
        return {
            "JAVA_HOME": str(self.installation.java_home),
            "JAVA_TOOL_OPTIONS": " ".join(self.java_options),
            "HADOOP_CONF_DIR": self.options.hadoop_conf or str(self.conf),
            "LD_PRELOAD": str(loopback_library()),
        }

    def ready(self) -> dict[str, object] | None:
        for name in ["thrift", *(["ldap"] if self.options.ldap else [])]:
            socket.create_connection(("127.0.0.1", self.ports[name]), timeout=5).close()
        return self.facts


def write_site(file: Path, properties: Mapping[str, str]) -> None:
    lines = [
        f"  <property><name>{name}</name><value>{escape(value)}</value></property>\n"
        for name, value in properties.items()
    ]
    file.write_text(f"<configuration>\n{''.join(lines)}</configuration>\n")
