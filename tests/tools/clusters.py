"""Clusters from the scenarios' harness. tests/scenarios/harness/for_python.rs is the other end."""

import contextlib
import json
import socket
import subprocess
from pathlib import Path

from support import REPOSITORY, Site


class Harness:
    def __init__(self, link):
        self.link = link

    def ask(self, request, **arguments):
        print(json.dumps({"request": request, **arguments}), file=self.link, flush=True)
        reply = json.loads(self.link.readline() or '{"failed": true}')
        assert not reply.get("failed"), f"the harness has failed at {request}: see its stderr"
        return reply

    @contextlib.contextmanager
    def cluster(self, masters=None):
        with contextlib.ExitStack() as stack:
            about = self.ask("open", masters=masters)
            stack.callback(self.ask, "close")
            yield Cluster(self.ask, about, stack)


@contextlib.contextmanager
def started_harness():
    command = ["cargo", "test", "--locked", "--workspace", "--quiet", "--test=scenarios", "--"]
    command += ["--ignored", "--nocapture", "--exact", "harness::for_python::serve"]
    ours, theirs = socket.socketpair()
    with subprocess.Popen(command, cwd=REPOSITORY, stdin=theirs), ours, ours.makefile("rw") as link:
        theirs.close()
        yield Harness(link)


class Cluster(Site):
    """A database, with masters and workers to start. Tasks know its folder as $MARKS."""

    def __init__(self, ask, about, stack):
        super().__init__(Path(about["folder"]), stack, Path(about["binary"]))
        self.ask, self.url, self.token = ask, about["url"], about["token"]
        self.urls = about["urls"]
        self.master_log = Path(about["master_log"])
        self.env |= {"REMORA_URL": self.url, "REMORA_TOKEN": self.token}

    def master(self, *flags, env=None, index=0):
        self.ask("start_master", index=index, flags=flags, env=env or {})

    def kill_master(self, index=0):
        self.ask("kill_master", index=index)

    def worker(self, name, *flags, host=None, has_ssh=True):
        """A host is named after its worker, unless `host` names another."""
        host = host or name
        self.ask("start_worker", host=host, flags=["--name", name, *flags], has_ssh=has_ssh)
        return Host(self.ask, host)


class Host:
    def __init__(self, ask, name):
        self.ask, self.name = ask, name

    def kill_worker(self):
        self.ask("kill_worker", host=self.name)

    def kill_sshd(self):
        self.ask("kill_sshd", host=self.name)

    def kill_tasks(self):
        self.ask("kill_tasks", host=self.name)
