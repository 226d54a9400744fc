"""Applies a stack on a `stackwire serve`, and approves each plan that destroys nothing.

usage: STACKWIRE_TOKEN=TOKEN python agent.py HOST:PORT FOLDER [--ca-cert FILE]
"""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import grpc
from stackwire.v1 import runs_pb2 as v1
from stackwire.v1.runs_pb2_grpc import RunsStub

CONFIGURATION = (".hcl", ".tf", ".tf.json", ".tfcomponent.json", ".tfdeploy.json", ".tftpl")


class Agent:
    def __init__(self, channel: grpc.Channel, token: str) -> None:
        self.runs = RunsStub(channel)
        self.metadata = (("authorization", f"Bearer {token}"),)

    def start(self, folder: Path) -> list[v1.Run]:
        """Uploads the stack, and starts a run for each of its deployments."""
        paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.name.endswith(CONFIGURATION))
        files = [v1.File(path=path.relative_to(folder).as_posix(), content=path.read_bytes()) for path in paths]
        configuration = v1.Configuration(upload=v1.Upload(files=files))
        request = v1.StartRunsRequest(stack=folder.name, configuration=configuration, started_by="agent.py")
        response = self.runs.StartRuns(request, metadata=self.metadata)
        for diagnostic in response.diagnostics:
            print(diagnostic.diagnostic.summary, diagnostic.diagnostic.detail, sep=": ", file=sys.stderr)
        return list(response.runs)

    def watch(self, run: v1.Run) -> Iterator[v1.Event]:
        """Each event once and in order, however often the connection is lost."""
        request = v1.WatchRunRequest(run=run.id, from_sequence=1)
        while True:
            try:
                for batch in self.runs.WatchRun(request, metadata=self.metadata, wait_for_ready=True):
                    yield from batch.events
                    request.from_sequence = batch.events[-1].sequence + 1
                return
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.UNAVAILABLE:
                    raise
                time.sleep(1)

    def see_through(self, run: v1.Run) -> bool:
        """Follows a run to its end, and says whether it succeeded."""
        status = run.status
        for event in self.watch(run):
            if event.HasField("diagnostic"):
                print(f"[{run.deployment}] {event.diagnostic.diagnostic.summary}", file=sys.stderr)
            elif event.HasField("status"):
                status = event.status
                print(f"[{run.deployment}] {v1.RunStatus.Phase.Name(status.phase)}", *status.reasons)
                if status.phase == v1.RunStatus.AWAITING_APPROVAL:
                    self.decide(run, status)
        return status.phase == v1.RunStatus.SUCCEEDED

    def decide(self, run: v1.Run, status: v1.RunStatus) -> None:
        # A reason is a rule's objection or an interrupted create, and either needs a person.
        if status.planned.remove or status.reasons:
            self.runs.CancelRun(v1.CancelRunRequest(run=run.id), metadata=self.metadata)
        else:
            self.runs.ApproveRun(v1.ApproveRunRequest(run=run.id, round=status.round), metadata=self.metadata)

    def print_outputs(self, run: v1.Run) -> None:
        request = v1.GetOutputsRequest(stack=run.stack, deployment=run.deployment)
        for output in self.runs.GetOutputs(request, metadata=self.metadata).outputs:
            print(f"[{run.deployment}] {output.name} = {output.value.json}")


def connect(address: str, ca_cert: Path | None) -> grpc.Channel:
    # One event can be larger than gRPC's default limit.
    options = [("grpc.max_receive_message_length", -1)]
    if ca_cert is None and address.startswith(("127.0.0.1:", "[::1]:", "localhost:")):
        return grpc.insecure_channel(address, options)
    credentials = grpc.ssl_channel_credentials(ca_cert.read_bytes() if ca_cert else None)
    return grpc.secure_channel(address, credentials, options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", metavar="HOST:PORT")
    parser.add_argument("folder", type=Path, help="the stack's folder")
    parser.add_argument("--ca-cert", type=Path, help="certificates to trust for the server")
    options = parser.parse_args()
    if not (token := os.environ.get("STACKWIRE_TOKEN")):
        parser.error("set STACKWIRE_TOKEN to an operator's token")

    with connect(options.address, options.ca_cert) as channel:
        agent = Agent(channel, token)
        try:
            runs = agent.start(options.folder.resolve())
            # The runs go on side by side, whichever one is being watched.
            succeeded = [run for run in runs if agent.see_through(run)]
            for run in succeeded:
                agent.print_outputs(run)
        except grpc.RpcError as error:
            print(f"error: {error.details()}", file=sys.stderr)
            return 1
    return 0 if runs and succeeded == runs else 1


if __name__ == "__main__":
    sys.exit(main())
