"""Serves Python functions as Runnel tools. It needs only grpcio and the generated stubs, so copy it as it is."""

import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc
from runnel.v1 import runnel_pb2 as api

PIECE = 1_000_000  # Characters in one message, which keeps it under gRPC's default 4 MiB.
BROKEN = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


@dataclass
class Call:
    id: str  # The same each time that the call is tried.
    run_id: str
    tenant: str
    cancelled: threading.Event


class ToolServer:
    """`tools` is a list of (OfferedTool, function of the arguments and a Call). Use it in a `with` block."""

    def __init__(self, runnel, metadata, tools, capacity=8):
        self._runnel, self._metadata = runnel, metadata
        self._offer = api.ToolOffer(tools=[offered for offered, _ in tools], capacity=capacity)
        self._functions = {offered.name: function for offered, function in tools}
        self._pool = ThreadPoolExecutor(capacity)
        self._outbox = queue.SimpleQueue()
        self._ready, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._error = None

    def __enter__(self):
        self._thread.start()
        self._ready.wait()
        if self._error:
            raise self._error
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._outbox.put(api.ServeToolsRequest(drain={}))
        self._thread.join()
        self._pool.shutdown()

    def wait(self):
        """Blocks until the gateway refuses it, as when its key is revoked."""
        self._thread.join()
        if self._error:
            raise self._error

    def _serve(self):
        while not self._error:
            outbox = self._outbox = queue.SimpleQueue()
            if self._closing.is_set():
                break
            try:
                self._one_stream(outbox)
            except grpc.RpcError as error:
                if not self._ready.is_set() or error.code() not in BROKEN:
                    self._error = error
                self._closing.wait(0.2)
            finally:
                outbox.put(None)
        self._ready.set()

    def _one_stream(self, outbox):
        def requests():
            yield api.ServeToolsRequest(offer=self._offer)
            yield from iter(outbox.get, None)

        cancels, pieces = {}, []
        try:
            for message in self._runnel.ServeTools(requests(), metadata=self._metadata):
                kind = message.WhichOneof("message")
                if kind == "ready":
                    self._ready.set()
                elif kind == "call":
                    pieces.append(message.call.arguments_json)
                    if not message.call.more:
                        cancels[message.call.ticket] = threading.Event()
                        self._pool.submit(self._answer, message.call, "".join(pieces), cancels, outbox)
                        pieces = []
                elif kind == "cancel":
                    cancels.get(message.cancel.ticket, threading.Event()).set()
                elif kind == "drained":
                    return
        finally:
            # Nobody will hear their results.
            for cancelled in list(cancels.values()):
                cancelled.set()

    def _answer(self, request, arguments_json, cancels, outbox):
        call = Call(request.id, request.run_id, request.scope.tenant, cancels[request.ticket])
        try:
            value = self._functions[request.tool](json.loads(arguments_json), call)
            if isinstance(value, str):
                field, text = "text", value
            else:
                field, text = "json", json.dumps(value, allow_nan=False, ensure_ascii=False)
        except Exception as error:
            field, text = "error", str(error)
        del cancels[request.ticket]
        for start in range(0, max(len(text), 1), PIECE):
            piece = text[start : start + PIECE].encode(errors="replace").decode()
            result = api.ToolResult(ticket=request.ticket, more=start + PIECE < len(text), **{field: piece})
            outbox.put(api.ServeToolsRequest(result=result))
