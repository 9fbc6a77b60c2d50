"""A client with gRPC's default settings, on stubs generated from proto/. It prints what it read as JSON."""

import json
import sys

import grpc
from runnel.v1 import record_pb2, runnel_pb2 as api, runnel_pb2_grpc

address, key, spec = sys.argv[1:]
runnel = runnel_pb2_grpc.RunnelServiceStub(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
auth = {"metadata": [("authorization", f"Bearer {key}")]}


def whole(reply):
    if not reply.HasField("overflow"):
        return reply
    return type(reply).FromString(b"".join(part.chunk for part in runnel.Fetch(reply.overflow, **auth)))


def error_of(call, request):
    try:
        call(request, **auth)
    except grpc.RpcError as error:
        return [error.code().name, error.details()]


version = runnel.Publish(api.PublishRequest(spec=json.dumps(json.loads(spec), indent=1)), **auth).hash
request = api.DispatchRequest(version=version, input=record_pb2.Content(text="nul\0 😀"))
run = {"run_id": runnel.Dispatch(request, **auth).run_id}
records = [record for page in runnel.Stream(api.StreamRequest(**run), **auth) for record in page.records]
report = whole(runnel.Report(api.ReportRequest(**run), **auth)).report
bad_spec = json.dumps({"鍵" * 70 + str(n): 1 for n in range(500)})

json.dump(
    {
        "version": version,
        "runId": run["run_id"],
        "last": records[-1].WhichOneof("body"),
        "input": report.input.text,
        "results": [call.result.text[:20] or str(json.loads(call.result.json)["id"]) for call in report.tool_calls],
        "text": "".join(part.text for part in runnel.StreamText(api.StreamTextRequest(**run), **auth)),
        "messages": len(whole(runnel.Thread(api.ThreadRequest(**run), **auth)).messages),
        "listed": [row.run_id for row in runnel.List(api.ListRequest(), **auth).runs],
        "unknownRun": error_of(runnel.Status, api.StatusRequest(run_id="\0")),
        "badSpec": error_of(runnel.Publish, api.PublishRequest(spec=bad_spec)),
    },
    sys.stdout,
)
