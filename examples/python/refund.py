"""Serves a refund tool, publishes an agent that uses it, and sees one Run through. See docs/serving-tools.md."""

import argparse
import json
import os
import signal
import sys
import urllib.request

import grpc
from runnel.v1 import record_pb2 as log, runnel_pb2 as api, runnel_pb2_grpc

from tool_server import ToolServer

SPEC = {
    "name": "refunds",
    "instructions": "Refund what the customer asks for.",
    "model": "refunds-scripted",
    "tools": ["refund"],
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--on-crash", choices=["retry", "report", "ask"], default="report")
parser.add_argument("--bank", help="a URL to post each refund to")
parser.add_argument("--serve-only", action="store_true", help="serve the tool until SIGTERM, and start no Run")
options = parser.parse_args()

# Plain text is for a gateway on this machine. Any other needs grpc.secure_channel.
channel = grpc.insecure_channel(
    os.environ["RUNNEL_ADDRESS"],
    [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 1000), ("grpc.keepalive_time_ms", 15_000)],
)
runnel = runnel_pb2_grpc.RunnelServiceStub(channel)
metadata = [("authorization", f"Bearer {os.environ['RUNNEL_KEY']}")]
scope = log.Scope(tenant=os.environ.get("RUNNEL_TENANT", "example"))


def refund(arguments, call):
    if options.bank:
        urllib.request.urlopen(options.bank, json.dumps({**arguments, "key": call.id}).encode()).close()
    print(f"The bank pays {arguments['cents']} cents for {arguments['order']}.", flush=True)
    return {"refunded": arguments["order"]}


REFUND = api.OfferedTool(
    name="refund",
    description="Pay an order's money back.",
    input_schema_json=json.dumps(
        {
            "type": "object",
            "properties": {"order": {"type": "string"}, "cents": {"type": "integer", "minimum": 1}},
            "required": ["order", "cents"],
        }
    ),
    effect=log.EFFECT_DESTRUCTIVE,
    on_crash=f"ON_CRASH_{options.on_crash.upper()}",
)


def run_once():
    version = runnel.Publish(api.PublishRequest(scope=scope, spec=json.dumps(SPEC)), metadata=metadata).hash
    print(f"Version {version}", flush=True)
    request = api.DispatchRequest(scope=scope, version=version, input=log.Content(text="Refund order A1."))
    run = {"scope": scope, "run_id": runnel.Dispatch(request, metadata=metadata).run_id}
    print(f"Run {run['run_id']}", flush=True)

    for page in runnel.Stream(api.StreamRequest(**run), metadata=metadata):
        for record in page.records:
            if record.wait_opened.kind == log.WAIT_KIND_APPROVAL:
                [wait] = runnel.Status(api.StatusRequest(**run), metadata=metadata).status.waits
                print(f"Needs approval: {wait.call.name} {wait.call.arguments_json}", flush=True)
                runnel.Resume(api.ResumeRequest(**run, wait_id=wait.id, approved=True, by="Python"), metadata=metadata)
            elif record.model_call_finished.text:
                print(f"Agent: {record.model_call_finished.text}", flush=True)

    report = runnel.Report(api.ReportRequest(**run), metadata=metadata).report
    [call] = report.tool_calls
    print(f"{log.TerminalState.Name(report.terminal_state)}: {call.name} gave {call.result.json or call.result.text}")


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with ToolServer(runnel, metadata, [(REFUND, refund)]) as server:
    print("Serving refund.", flush=True)
    if options.serve_only:
        server.wait()
    else:
        run_once()
