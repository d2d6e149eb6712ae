"""What `scripts/sinks` runs: OTLP over HTTP and gRPC, and OpenLineage's HTTP transport.

Spans are decoded by opentelemetry-proto, and go to spans.jsonl. An event must be valid against
OpenLineage's JSON Schema, and each facet must fit its class in openlineage-python. Those that are go
to events.jsonl, and what is wrong with any other goes to faults.jsonl. While there is a file `status`,
every request over HTTP gets the status in it. The TLS ports demand the client's certificate.
"""

import importlib
import json
import pkgutil
import ssl
import sys
import threading
import types
import typing
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import attrs
import grpc
import trustme
from jsonschema import Draft202012Validator
from openlineage.client import generated
from openlineage.client.generated.base import BaseFacet
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service_grpc

SCHEMA = json.loads(Path(sys.argv[1]).read_text())
RUN_EVENT = Draft202012Validator(SCHEMA, format_checker=Draft202012Validator.FORMAT_CHECKER)
WRITING = threading.Lock()


def facet_classes() -> dict[str, type]:
    """By the address of each one's schema."""
    names = [module.name for module in pkgutil.iter_modules(generated.__path__)]
    modules = [importlib.import_module(f"{generated.__name__}.{name}") for name in names]
    classes = [it for module in modules for it in vars(module).values() if isinstance(it, type)]
    return {it._get_schema(): it for it in classes if issubclass(it, BaseFacet)}


FACETS = facet_classes()


def build(kind: typing.Any, value: typing.Any) -> typing.Any:
    """Makes one of OpenLineage's objects, which refuses a missing, unknown or malformed field."""
    if isinstance(kind, types.UnionType):
        kind = typing.get_args(kind)[0]
    if typing.get_origin(kind) is list:
        return [build(typing.get_args(kind)[0], item) for item in value]
    if not attrs.has(kind):
        assert isinstance(value, kind), f"{value!r} is no {kind}"
        return value
    fields = typing.get_type_hints(kind)
    given = {name: it for name, it in value.items() if not name.startswith("_")}
    return kind(**{name: build(fields[name], it) for name, it in given.items()})


def keep(name: str, record: object) -> None:
    with WRITING, Path(f"{name}.jsonl").open("a") as file:
        file.write(json.dumps(record) + "\n")


def keep_event(event: typing.Any, key: str | None) -> None:
    RUN_EVENT.validate(event)
    for facet in [*event["run"]["facets"].values(), *event["job"]["facets"].values()]:
        build(FACETS[facet["_schemaURL"]], facet)
    keep("events", {**event, "authorization": key})


def keep_spans(request: service.ExportTraceServiceRequest, key: str | None) -> None:
    def values(attributes: typing.Any) -> dict[str, object]:
        return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in attributes}

    size = request.ByteSize()
    request.DiscardUnknownFields()
    assert request.ByteSize() == size, "it has fields that OTLP does not"
    for group in request.resource_spans:
        for span in [span for scope in group.scope_spans for span in scope.spans]:
            is_error = span.status.code == span.status.STATUS_CODE_ERROR
            record = {
                "name": span.name,
                "trace": span.trace_id.hex(),
                "id": span.span_id.hex(),
                "parent": span.parent_span_id.hex(),
                "start": span.start_time_unix_nano,
                "end": span.end_time_unix_nano,
                "error": span.status.message if is_error else None,
                "resource": values(group.resource.attributes),
                "authorization": key,
            }
            keep("spans", record | values(span.attributes))


class Http(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            status = int(Path("status").read_text())
        except FileNotFoundError:
            status = self.take(body)
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def take(self, body: bytes) -> int:
        key = self.headers["Authorization"]
        try:
            match self.path, self.headers["Content-Type"]:
                case "/v1/traces", "application/x-protobuf":
                    keep_spans(service.ExportTraceServiceRequest.FromString(body), key)
                case "/api/v1/lineage", "application/json":
                    keep_event(json.loads(body), key)
                case other:
                    raise ValueError(other)
        except Exception as fault:  # noqa: BLE001
            keep("faults", repr(fault))
            return 400
        return 200


class Grpc(service_grpc.TraceServiceServicer):
    def Export(self, request: typing.Any, context: grpc.ServicerContext) -> object:
        keep_spans(request, dict(context.invocation_metadata()).get("authorization"))
        return service.ExportTraceServiceResponse()


def serve() -> None:
    authority = trustme.CA()
    own, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("remora.test")
    authority.cert_pem.write_to_path("ca.pem")
    client.cert_chain_pems[0].write_to_path("client.pem")
    client.private_key_pem.write_to_path("client.key")

    plain, secured = (ThreadingHTTPServer(("127.0.0.1", 0), Http) for _ in range(2))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    own.configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    secured.socket = context.wrap_socket(secured.socket, server_side=True)
    for server in [plain, secured]:
        threading.Thread(target=server.serve_forever, daemon=True).start()

    rpc = grpc.server(ThreadPoolExecutor(2))
    service_grpc.add_TraceServiceServicer_to_server(Grpc(), rpc)
    pair = (own.private_key_pem.bytes(), own.cert_chain_pems[0].bytes())
    credentials = grpc.ssl_server_credentials([pair], authority.cert_pem.bytes(), True)
    addresses = {
        "http": f"http://127.0.0.1:{plain.server_port}",
        "https": f"https://127.0.0.1:{secured.server_port}",
        "grpc": f"http://127.0.0.1:{rpc.add_insecure_port('127.0.0.1:0')}",
        "grpcs": f"https://127.0.0.1:{rpc.add_secure_port('127.0.0.1:0', credentials)}",
    }
    rpc.start()
    Path("addresses.new").write_text(json.dumps(addresses))
    Path("addresses.new").rename("addresses.json")
    rpc.wait_for_termination()


if __name__ == "__main__":
    serve()
