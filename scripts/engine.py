"""What the scripts share that run a real engine for tests and demos. Linux only.

Such a script defines `install()` and a subclass of `Engine`, and hands both to `main`.
"""

import argparse
import contextlib
import ctypes
import fcntl
import hashlib
import json
import os
import random
import select
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

SCRIPTS = Path(__file__).resolve().parent
PR_SET_CHILD_SUBREAPER = 36

T = TypeVar("T")


class Failure(Exception):
    """A problem that the user can act on."""


class Engine(ABC):
    """Some daemons, with their configuration, state and logs in one folder."""

    start_timeout_s = 180

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.daemons: dict[str, subprocess.Popen[bytes]] = {}

    @abstractmethod
    def start(self) -> None:
        """Writes the configuration and spawns the daemons."""

    @abstractmethod
    def ready(self) -> Mapping[str, object] | None:
        """What goes into ready.json, once the engine takes jobs. An OSError means not yet."""

    def spawn(self, name: str, command: Sequence[str | Path], env: Mapping[str, str]) -> None:
        with self.log(name).open("w") as log:
            self.daemons[name] = subprocess.Popen(
                command,
                cwd=self.folder,
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def log(self, name: str) -> Path:
        return self.folder / f"{name.lower()}.log"

    def check_alive(self) -> None:
        for name, daemon in self.daemons.items():
            if daemon.poll() is not None:
                tail = self.log(name).read_text(errors="replace")[-3000:]
                raise Failure(f"the {name} ended; {self.log(name)} ends with:\n{tail}")

    def check_loopback(self, name: str) -> None:
        """Fails if the daemon has a socket on any other address, as multicast would need too."""
        process = Path(f"/proc/{self.daemons[name].pid}")
        own = set()
        for descriptor in (process / "fd").iterdir():
            with contextlib.suppress(OSError):
                own.add(str(descriptor.readlink()))
        loopback = f"{socket.htonl(socket.INADDR_LOOPBACK):08X}:"
        for table in (*process.glob("net/tcp*"), *process.glob("net/udp*")):
            for row in map(str.split, table.read_text().splitlines()[1:]):
                if f"socket:[{row[9]}]" in own and not row[1].startswith(loopback):
                    raise Failure(f"the {name} left loopback: {table.name} {row[1]}")


def main(
    usage: str | None, install: Callable[[], T], make_engine: Callable[[Path, T], Engine]
) -> int:
    """The command line: `install`, or `run DIR`."""
    parser = argparse.ArgumentParser(
        description=usage, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("install")
    commands.add_parser("run").add_argument("folder", metavar="DIR", type=Path)
    arguments = parser.parse_args()
    try:
        installation = install()
        if arguments.command == "run":
            return run(make_engine(arguments.folder.resolve(), installation))
    except Failure as failure:
        print(f"scripts/{parser.prog}: {failure}", file=sys.stderr)
        return 1
    return 0


def cached(name: str, sources: Sequence[Path], fill: Callable[[Path], None]) -> Path:
    """A folder in the cache that is whole or absent, and is made anew when a source changes.

    The name is like `yarn/hadoop`. The folder moves after `fill`, so it must not hold its own path.
    """
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("REMORA_TEST_CACHE") or user_cache / "remora-test").resolve()
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    folder, partial = cache / f"{name}-{digest[:12]}", cache / f"{name}.partial"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"installing {folder}", file=sys.stderr)
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder


def fetch_conda(folder: Path, *packages: str, with_dependencies: bool = True) -> None:
    """Installs packages of conda-forge into the folder's `env`."""
    env, root = folder / "env", folder / "root"
    options = ["--yes", "--quiet", "--override-channels", "--channel=conda-forge"]
    options += [f"--root-prefix={root}", f"--prefix={env}"]
    options += [] if with_dependencies else ["--no-deps"]
    call("micromamba", "install" if env.exists() else "create", *options, *packages)
    shutil.rmtree(root, ignore_errors=True)


def java_8_home() -> Path:
    def fetch(folder: Path) -> None:
        fetch_conda(folder, "openjdk=8", with_dependencies=False)

    return cached("java/8", [], fetch) / "env"


def fetch_jars(pom: Path, folder: Path) -> None:
    """Copies a POM's dependencies from Maven Central."""
    goal = "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies"
    options = [
        "-DincludeScope=runtime",
        f"-DoutputDirectory={folder}",
        f"-DmarkersDirectory={folder}",
    ]
    call("mvn", "--batch-mode", "--quiet", "--file", pom, goal, *options)


def copy_artifact(coordinates: str, folder: Path) -> Path:
    """Copies one file from Maven Central, named as GROUP:ARTIFACT:VERSION:TYPE."""
    goal = "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy"
    options = [f"-Dartifact={coordinates}", f"-DoutputDirectory={folder}"]
    call("mvn", "--batch-mode", "--quiet", goal, *options)
    _, artifact, version, kind = coordinates.split(":")
    return folder / f"{artifact}-{version}.{kind}"


def loopback_library() -> Path:
    """A library for LD_PRELOAD that keeps a server on loopback."""
    return preloaded("loopback")


def preloaded(name: str) -> Path:
    """Builds scripts/NAME.c into a library for LD_PRELOAD."""
    source = SCRIPTS / f"{name}.c"

    def build(folder: Path) -> None:
        call("cc", "-shared", "-fPIC", "-o", folder / f"{name}.so", source)

    return cached(name, [source], build) / f"{name}.so"


def call(*command: str | Path) -> None:
    if not shutil.which(command[0]):
        raise Failure(f"{command[0]} is not installed")
    if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False).returncode:
        raise Failure(f"this failed: {' '.join(map(str, command))}")


def java_home() -> Path:
    if home := os.environ.get("JAVA_HOME"):
        return Path(home)
    if javac := shutil.which("javac"):
        return Path(javac).resolve().parent.parent
    raise Failure("no JDK found: install one, or set JAVA_HOME")


def free_ports(names: list[str]) -> dict[str, int]:
    """Ports below Linux's ephemeral range, where no other socket lands by chance meanwhile."""

    def is_free(port: int) -> bool:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return True
        return False

    candidates = random.sample(range(10000, 32768), 1000)
    return dict(zip(names, filter(is_free, candidates), strict=False))


def get_json(url: str) -> Any:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=5) as reply:
        return json.load(reply)


def run(engine: Engine) -> int:
    """Forks a keeper, which owns the engine and ends it once this process goes, even by SIGKILL."""
    folder = engine.folder
    folder.mkdir(parents=True, exist_ok=True)
    lock = (folder / "lock").open("w")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Failure(f"an engine is running in {folder} already") from None

    # Python writes a byte here on each signal, and the kernel closes it when this process dies.
    stop, stop_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(stop_writer)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    if keeper := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(keeper, 0)[1])

    signal.set_wakeup_fd(-1)
    os.close(stop_writer)
    os.setsid()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    (folder / "ready.json").unlink(missing_ok=True)
    try:
        serve(engine, stop)
    finally:
        kill_descendants()
        (folder / "ready.json").unlink(missing_ok=True)
    return 0


def serve(engine: Engine, stop: int) -> None:
    # /dev/null has ended from the start, and a terminal sends signals.
    mode = os.fstat(0).st_mode
    watched = [stop, 0] if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) else [stop]

    def told_to_stop() -> bool:
        readable, _, _ = select.select(watched, [], [], 0.25)
        return stop in readable or (0 in readable and not os.read(0, 4096))

    engine.start()
    deadline, ready = time.monotonic() + engine.start_timeout_s, False
    while not told_to_stop():
        engine.check_alive()
        ready = ready or announce_if_ready(engine)
        if not ready and time.monotonic() > deadline:
            limit = engine.start_timeout_s
            raise Failure(f"not ready after {limit} s: see the logs in {engine.folder}")


def announce_if_ready(engine: Engine) -> bool:
    try:
        facts = engine.ready()
    except OSError:
        return False
    if facts is None:
        return False
    partial, whole = engine.folder / "ready.partial", engine.folder / "ready.json"
    partial.write_text(json.dumps(facts, indent=2) + "\n")
    partial.rename(whole)
    print(f"ready: see {whole}", file=sys.stderr)
    return True


def kill_descendants() -> None:
    """Orphans come to a subreaper, so killing its children again and again ends the whole tree.

    A child's ID cannot be reused before it is reaped, so no stranger is ever signalled.
    """
    while pids := children():
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def children() -> list[int]:
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if b"\nPPid:\t%d\n" % os.getpid() in (process / "status").read_bytes():
                pids.append(int(process.name))
    return pids
