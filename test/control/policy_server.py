"""A policy for refunds. Takes the folder of the generated stubs and the key that callers must send."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

stubs, key = sys.argv[1:]
sys.path.insert(0, stubs)

from runnel.v1 import policy_pb2, policy_pb2_grpc, record_pb2


def authenticate(context):
    if dict(context.invocation_metadata()).get("authorization") != f"Bearer {key}":
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "wrong key")


class Policy(policy_pb2_grpc.PolicyServiceServicer):
    def CheckRun(self, request, context):
        authenticate(context)
        if request.scope.labels["plan"] == "unpaid":
            reason = f"{request.scope.tenant} may not say {request.input.text or request.input.json}"
            return policy_pb2.CheckRunResponse(verdict=policy_pb2.VERDICT_DENY, reason=reason)
        if request.scope.labels["plan"] == "unheard-of":
            return policy_pb2.CheckRunResponse()
        return policy_pb2.CheckRunResponse(verdict=policy_pb2.VERDICT_ALLOW)

    def CheckCall(self, request, context):
        authenticate(context)
        arguments = json.loads(request.call.arguments_json)
        if request.effect == record_pb2.EFFECT_READ:
            return policy_pb2.CheckCallResponse(verdict=policy_pb2.VERDICT_ALLOW)
        amount = arguments["amount"]
        if amount < 0:
            return policy_pb2.CheckCallResponse()
        if amount <= 10:
            return policy_pb2.CheckCallResponse(verdict=policy_pb2.VERDICT_APPROVE)
        if amount <= 100:
            return policy_pb2.CheckCallResponse(verdict=policy_pb2.VERDICT_ASK)
        return policy_pb2.CheckCallResponse(verdict=policy_pb2.VERDICT_DENY, reason=f"{amount} is too much")


server = grpc.server(ThreadPoolExecutor())
policy_pb2_grpc.add_PolicyServiceServicer_to_server(Policy(), server)
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(f"127.0.0.1:{port}", flush=True)
# The pipe closes however the test ends.
sys.stdin.read()
server.stop(None)
