"""Applies a stack on a `stackwire serve`. It approves each round that has no hazard and destroys or replaces nothing.

usage: stackwire pack | STACKWIRE_TOKEN=TOKEN python agent.py HOST:PORT STACK [--ca-cert FILE]
"""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

import grpc
from google.protobuf import json_format
from google.rpc.error_details_pb2 import ErrorInfo  # type: ignore[import-untyped]
from grpc_status import rpc_status
from stackwire.v1 import runs_pb2 as v1
from stackwire.v1.runs_pb2_grpc import RunsStub
from terraform1.values_pb2 import DELETE

NAME = "agent.py"
# Longer than the 30 seconds after which WaitRun answers anyway.
CALL_SECONDS = 60
RETRY_SECONDS = 300

Request = TypeVar("Request")
Result = TypeVar("Result")
Reply = TypeVar("Reply", v1.StartRunsResponse, v1.Run, v1.Plan, v1.GetOutputsResponse)


def retry(attempt: Callable[[], Result]) -> Result:
    deadline = time.monotonic() + RETRY_SECONDS
    delay = 0.1
    while True:
        try:
            return attempt()
        except grpc.RpcError as error:
            transient = error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
            if not transient or time.monotonic() > deadline:
                raise
            print(f"trying again: {error.details()}", file=sys.stderr)
        time.sleep(delay)
        delay = min(delay * 2, 5)


def error_reason(error: grpc.RpcError) -> str:
    """The name of an `ErrorReason`, or of the status code."""
    status = rpc_status.from_call(error) if isinstance(error, grpc.Call) else None
    info = ErrorInfo()
    if status and any(detail.Unpack(info) for detail in status.details):
        return str(info.reason)
    return error.code().name


class Agent:
    def __init__(self, channel: grpc.Channel, token: str) -> None:
        self.runs = RunsStub(channel)
        self.metadata = (("authorization", f"Bearer {token}"),)

    def call(self, method: "grpc.UnaryUnaryMultiCallable[Request, Reply]", request: Request) -> Reply:
        """Gives the whole reply. Every attempt sends the same request, so its `request_id` makes it act only once."""
        reply = retry(lambda: method(request, metadata=self.metadata, timeout=CALL_SECONDS))
        if reply.HasField("omitted"):
            whole = v1.ReadOmittedRequest(handle=reply.omitted.handle)
            pieces = retry(lambda: list(self.runs.ReadOmitted(whole, metadata=self.metadata)))
            reply.ParseFromString(b"".join(piece.piece for piece in pieces))
        return reply

    def apply(self, stack: str, upload: v1.Upload) -> bool:
        """Takes a run of each deployment to its end, and says whether all of them completed."""
        request = v1.StartRunsRequest(
            stack=stack,
            configuration=v1.Configuration(upload=upload),
            require_approval=True,
            started_by=NAME,
            request_id=str(uuid4()),
        )
        started = self.call(self.runs.StartRuns, request)
        for each in started.diagnostics:
            print(each.diagnostic.summary, each.diagnostic.detail, sep=": ", file=sys.stderr)
        # In the order given, because a run may wait for the earlier ones of its group.
        ends = [self.finish(run) for run in started.runs]
        return bool(ends) and all(end == v1.RunStatus.COMPLETED for end in ends)

    def finish(self, run: v1.Run) -> v1.RunStatus.EndReason.ValueType:
        say(run, f"started {run.id}")
        while not run.status.end_reason:
            run = self.call(self.runs.WaitRun, v1.WaitRunRequest(run=run.id))
            if run.status.phase == v1.RunStatus.AWAITING_APPROVAL:
                self.answer(run)
        say(run, v1.RunStatus.EndReason.Name(run.status.end_reason), *run.status.reasons)
        if run.status.end_reason == v1.RunStatus.COMPLETED:
            request = v1.GetOutputsRequest(stack=run.stack, deployment=run.deployment)
            for output in self.call(self.runs.GetOutputs, request).outputs:
                say(run, f"{output.name} = {output.value.json}")
        return run.status.end_reason

    def answer(self, run: v1.Run) -> None:
        """Names the round, so that the answer cannot reach a plan that the agent has not read."""
        number = run.status.round
        objections = list(self.objections(run))
        try:
            if objections:
                reason = "; ".join(objections)
                rejection = v1.RejectRunRequest(
                    run=run.id, round=number, reason=reason, rejected_by=NAME, request_id=str(uuid4())
                )
                self.call(self.runs.RejectRun, rejection)
                say(run, f"rejected round {number}: {reason}")
            else:
                approval = v1.ApproveRunRequest(run=run.id, round=number, approved_by=NAME, request_id=str(uuid4()))
                self.call(self.runs.ApproveRun, approval)
                say(run, f"approved round {number}")
        except grpc.RpcError as error:
            if error_reason(error) != "ROUND_NOT_WAITING":
                raise
            say(run, f"somebody else answered round {number}")

    def objections(self, run: v1.Run) -> Iterator[str]:
        """The policy: what speaks against the round that waits."""
        for hazard in run.status.hazards:
            yield hazard.message
        # DELETE finds replacements too.
        request = v1.GetPlanRequest(
            run=run.id, round=run.status.round, kinds=[v1.Change.RESOURCE], actions=[DELETE], omit_values=True
        )
        while True:
            page = self.call(self.runs.GetPlan, request)
            for change in page.changes:
                # A deferred change is only a preview. The round that makes it is judged in its turn.
                if not change.HasField("deferred"):
                    yield f"it {'destroys' if change.actions == [DELETE] else 'replaces'} {change.address}"
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token


def say(run: v1.Run, *words: str) -> None:
    print(f"[{run.deployment}]", *words, flush=True)


def connect(address: str, ca_cert: Path | None) -> grpc.Channel:
    if ca_cert is None and address.startswith(("127.0.0.1:", "[::1]:", "localhost:")):
        return grpc.insecure_channel(address)
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(ca_cert.read_bytes() if ca_cert else None))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", metavar="HOST:PORT")
    parser.add_argument("stack", help="the stack's name")
    parser.add_argument("--ca-cert", type=Path, help="certificates to trust for the server")
    options = parser.parse_args()
    if not (token := os.environ.get("STACKWIRE_TOKEN")):
        parser.error("set STACKWIRE_TOKEN to an operator's token")
    try:
        upload = json_format.Parse(sys.stdin.read(), v1.Upload())
    except json_format.ParseError as error:
        parser.error(f"stdin is not the output of `stackwire pack`: {error}")

    with connect(options.address, options.ca_cert) as channel:
        try:
            return 0 if Agent(channel, token).apply(options.stack, upload) else 1
        except grpc.RpcError as error:
            print(f"error: {error_reason(error)}: {error.details()}", file=sys.stderr)
            return 1


if __name__ == "__main__":
    sys.exit(main())
