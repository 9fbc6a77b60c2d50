"""Serves an echo, and a read that ends only when it is cancelled, through the example's ToolServer."""

import os

import grpc
from runnel.v1 import runnel_pb2 as api, runnel_pb2_grpc
from tool_server import ToolServer


def hang(_, call):
    print("hanging", flush=True)
    call.cancelled.wait()
    print("cancelled", flush=True)
    raise RuntimeError("It was cancelled.")


def read(name):
    return api.OfferedTool(name=name, description="A read.", input_schema_json='{"type":"object"}', effect="EFFECT_READ")


runnel = runnel_pb2_grpc.RunnelServiceStub(grpc.insecure_channel(os.environ["RUNNEL_ADDRESS"]))
metadata = [("authorization", f"Bearer {os.environ['RUNNEL_KEY']}")]
with ToolServer(runnel, metadata, [(read("echo"), lambda arguments, _: arguments), (read("hang"), hang)]) as server:
    print("serving", flush=True)
    server.wait()
