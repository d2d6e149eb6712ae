"""Traces and lineage events, as the servers of `scripts/sinks` read them."""

import json
import subprocess
import uuid

import pytest

from support import lines, wait_for

# Reads the variable as an instrumented program does.
READ_CONTEXT = """
import os
from opentelemetry import propagate, trace
context = trace.get_current_span(propagate.extract({"traceparent": os.environ["TRACEPARENT"]}))
it = context.get_span_context()
print(f"{it.trace_id:032x} {it.span_id:016x} {it.trace_flags.sampled}", os.environ["OPENLINEAGE_PARENT_ID"])
"""


class Sinks:
    def __init__(self, cluster):
        self.ready, self.folder = cluster.start_engine("sinks"), cluster.folder / "sinks"

    def read(self, name):
        file = self.folder / f"{name}.jsonl"
        # The last line may be half written.
        whole = file.read_text().split("\n")[:-1] if file.exists() else []
        return [json.loads(line) for line in whole]

    def distinct(self, name, key, count):
        """In the order of their first arrival, since a killed master's may come twice."""

        def look():
            assert self.read("faults") == []
            found = list({key(it): it for it in self.read(name)}.values())
            return found if len(found) >= count else None

        found = wait_for(f"{count} {name}", look, seconds=120)
        assert len(found) == count
        return found

    def spans(self, count):
        return self.distinct("spans", lambda it: it["id"], count)

    def events(self, count):
        return self.distinct("events", lambda it: (it["run"]["runId"], it["eventType"]), count)

    def answer(self, status):
        (self.folder / "status.new").write_text(str(status))
        (self.folder / "status.new").rename(self.folder / "status")


def ended(cluster, run, state):
    wait_for(f"run {run} to be {state}", lambda: cluster.status(run)["state"] == state, 120)


def export_findings(cluster):
    command = [cluster.binary, "doctor", "--json"]
    report = subprocess.run(command, env=cluster.env, capture_output=True, check=False).stdout
    findings = [it for part in json.loads(report) for it in part["findings"]]
    return [(it["verdict"], it["message"]) for it in findings if it["check"] == "exports"]


def test_a_run_is_one_trace_and_valid_events_through_an_outage_and_a_killed_master(harness):
    with harness.cluster(masters=2) as cluster:
        sinks = Sinks(cluster)
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": sinks.ready["http"],
            "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Bearer%20for-traces",
            "OTEL_RESOURCE_ATTRIBUTES": "deployment.environment.name=prod",
            "OPENLINEAGE_URL": sinks.ready["http"],
            "OPENLINEAGE_API_KEY": "for-lineage",
        }
        flags = ["--public-url", "https://remora.example.com"]
        sinks.answer(503)
        cluster.master(*flags, env=env)
        cluster.worker("w1", has_ssh=False)
        (cluster.folder / "context.py").write_text(READ_CONTEXT)
        read = f"{sinks.ready['python']} $MARKS/context.py >> $MARKS/contexts"
        held = "until [ -e $MARKS/go ]; do sleep 0.05; done"
        cluster.apply("inner", {"tasks": {"deep": {"run": read}}})
        cluster.apply("middle", {"tasks": {"call": {"workflow": "inner"}}})
        tasks = {
            "load": {"run": f"{read}; {held}; [ $REMORA_ATTEMPT = 2 ]"},
            "each": {"run": "true", "for_each": ["a", "b"], "needs": ["load"]},
            "sense": {"run": "[ $REMORA_TRY = 3 ]", "poll_every": "100ms", "timeout": "10m"},
            "call": {"workflow": "middle", "needs": ["load"]},
        }
        about = {"owner": "ann", "tags": ["daily"], "description": "Orders"}
        cluster.apply("sales", {**about, "tasks": tasks})
        cluster.apply("report", {"after": ["sales"], "tasks": {"check": {"assert": "true"}}})

        # The first attempt begins on one master and ends on another, and no server takes anything.
        run = cluster.remora("trigger", "sales", "--date", "2024-01-01")
        wait_for("the task", lambda: lines(cluster.folder / "contexts"))
        warning = "lineage events cannot be sent"
        wait_for("a warning", lambda: any(warning in it for _, it in export_findings(cluster)))
        cluster.kill_master()
        cluster.master(*flags, env=env, index=1)
        cluster.env["REMORA_URL"] = cluster.urls[1]
        (cluster.folder / "go").touch()
        ended(cluster, run, "failed")
        cluster.remora("retry", run)
        ended(cluster, run, "succeeded")
        assert sinks.read("spans") == sinks.read("events") == []

        (sinks.folder / "status").unlink()
        spans, events = sinks.spans(13), sinks.events(26)
        by_id = {it["id"]: it for it in spans}

        def path(span):
            number = span.get("remora.attempt", span["remora.run.rerun"])
            above = path(by_id[span["parent"]]) + " > " if span["parent"] else ""
            return f"{above}{span['name']}#{number}"

        again = "sales#0 > sales#1"
        called = f"{again} > sales.call#1 > middle#0"
        assert sorted((path(it), it["error"]) for it in spans) == [
            ("report#0", None),
            ("sales#0", "load: the process exited with code 1"),
            (again, None),
            (f"{again} > sales.call#1", None),
            (called, None),
            (f"{called} > middle.call#1", None),
            (f"{called} > middle.call#1 > inner#0", None),
            (f"{called} > middle.call#1 > inner#0 > inner.deep#1", None),
            (f"{again} > sales.each#1", None),
            (f"{again} > sales.each#1", None),
            (f"{again} > sales.load#2", None),
            ("sales#0 > sales.load#1", "the process exited with code 1"),
            ("sales#0 > sales.sense#1", None),
        ]
        for span in [it for it in spans if it["parent"]]:
            parent = by_id[span["parent"]]
            assert span["trace"] == parent["trace"]
            is_rerun = span["name"] == parent["name"]
            assert parent["start"] <= span["start"] <= span["end"]
            assert span["start"] >= parent["end"] if is_rerun else span["end"] <= parent["end"]
        assert len({it["trace"] for it in spans}) == 2
        first = next(it for it in spans if path(it) == "sales#0 > sales.load#1")
        assert first["remora.run.url"] == f"https://remora.example.com/runs/{run}"
        assert (first["remora.worker"], first["remora.run.date"]) == ("w1", "2024-01-01")
        assert first["resource"]["deployment.environment.name"] == "prod"
        assert {it["authorization"] for it in spans} == {"Bearer for-traces"}

        stories = {}
        for event in events:
            story = stories.setdefault(uuid.UUID(event["run"]["runId"]), [event["job"]["name"]])
            story.append(event["eventType"])
        told = sorted(" ".join(story) for story in stories.values())
        assert [it for it in told if not it.endswith(" START COMPLETE")] == [
            "default.sales START FAIL",
            "default.sales.load START FAIL",
        ]
        for event in events:
            if parent := event["run"]["facets"].get("parent"):
                assert stories[uuid.UUID(parent["run"]["runId"])][0] == parent["job"]["name"]
        latest = {it["job"]["name"]: it["run"]["facets"] | it["job"]["facets"] for it in events}
        assert latest["default.inner"]["parent"]["job"]["name"] == "default.middle.call"
        assert latest["default.sales"]["ownership"]["owners"] == [{"name": "ann"}]
        assert latest["default.sales"]["nominalTime"]["nominalStartTime"] == "2024-01-01T00:00:00Z"
        for job, needed in [("report", "sales"), ("sales.each", "sales.load")]:
            upstream = latest[f"default.{job}"]["jobDependencies"]["upstream"]
            assert upstream == [{"job": {"namespace": "remora", "name": f"default.{needed}"}}]
        assert {it["authorization"] for it in events} == {"Bearer for-lineage"}

        named = []
        for line in lines(cluster.folder / "contexts"):
            trace, span, is_sampled, parent = line.split()
            namespace, job, run_id = parent.split("/")
            assert (by_id[span]["trace"], is_sampled, namespace) == (trace, "True", "remora")
            assert stories[uuid.UUID(run_id)][0] == job == f"default.{by_id[span]['name']}"
            named.append((by_id[span]["name"], by_id[span]["remora.attempt"]))
        assert named == [("sales.load", 1), ("sales.load", 2), ("inner.deep", 1)]

        # An event that the server refuses holds up no other.
        sinks.answer(400)
        cluster.remora("trigger", "report")
        dropped = "some lineage events were dropped within the last day"
        wait_for("the loss", lambda: any(dropped in it for _, it in export_findings(cluster)))


@pytest.mark.parametrize("address", ["https", "grpc", "grpcs"])
def test_spans_go_over_grpc_and_over_tls_with_a_clients_certificate(harness, address):
    with harness.cluster() as cluster:
        sinks = Sinks(cluster)
        settings = {
            "ENDPOINT": sinks.ready[address],
            "PROTOCOL": "http/protobuf" if address == "https" else "grpc",
            "HEADERS": "authorization=key",
            "CERTIFICATE": str(sinks.folder / "ca.pem"),
            "CLIENT_CERTIFICATE": str(sinks.folder / "client.pem"),
            "CLIENT_KEY": str(sinks.folder / "client.key"),
        }
        env = {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in settings.items()}
        cluster.master(env=env | {"OTEL_SERVICE_NAME": "scheduler"})
        cluster.apply("nap", {"tasks": {"rest": {"sleep": "1s"}}})
        cluster.remora("trigger", "nap")
        spans = sinks.spans(2)
        assert {it["name"] for it in spans} == {"nap", "nap.rest"}
        for span in spans:
            assert (span["resource"]["service.name"], span["authorization"]) == ("scheduler", "key")
        assert export_findings(cluster) == [("ok", "the server for spans answers")]
