"""Tests the agent against recordings alone: no engine, providers or state."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import grpc
from agent import Agent
from stackwire.v1 import runs_pb2 as v1


@contextmanager
def replay(name, *interceptors):
    """Gives an agent of a strict replay, and fails with the difference if its calls are not the recorded ones."""
    recording = Path(__file__).parent / "recordings" / f"{name}.jsonl"
    program = os.environ.get("STACKWIRE", "stackwire")
    command = [program, "replay", recording, "--serve", "--strict", "--speed", "max", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            ready = next(json.loads(line) for line in server.stdout if line.startswith("{"))
            with grpc.insecure_channel(ready["url"].removeprefix("http://")) as channel:
                yield Agent(grpc.intercept_channel(channel, *interceptors), ready["token"])
        finally:
            # Only once it is stopped can the replay say that a call is missing.
            server.terminate()
            printed = server.stdout.read()
            assert server.wait() == 0, printed


def apply(agent):
    # A replay starts its run whatever is uploaded.
    return agent.apply("regions", v1.Upload())


class Unavailable(grpc.RpcError):
    def code(self):
        return grpc.StatusCode.UNAVAILABLE

    def details(self):
        return "the reply was lost"


class LoseReplies(grpc.UnaryUnaryClientInterceptor):
    """Lets every call through, and loses the first reply to each distinct request."""

    def __init__(self):
        self.seen = []

    def intercept_unary_unary(self, proceed, details, request):
        reply = proceed(details, request)
        call = (details.method, request.SerializeToString())
        if call in self.seen:
            return reply
        self.seen.append(call)
        raise Unavailable()


class OnePerPage(grpc.UnaryUnaryClientInterceptor):
    def intercept_unary_unary(self, proceed, details, request):
        if isinstance(request, v1.GetPlanRequest):
            request.page_size = 1
        return proceed(details, request)


def test_both_rounds_are_approved(capsys):
    with replay("two-rounds") as agent:
        completed = apply(agent)
    assert completed
    printed = capsys.readouterr().out
    assert "approved round 1\n[default] approved round 2\n[default] COMPLETED" in printed
    assert '[default] urls = {"ap-south":' in printed


def test_a_replacement_is_rejected(capsys):
    with replay("replacement") as agent:
        completed = apply(agent)
    assert not completed
    printed = capsys.readouterr().out
    assert 'rejected round 1: it replaces component.site["ap-south"].terraform_data.site' in printed
    assert "[default] REJECTED" in printed


def test_every_page_of_a_plan_is_read(capsys):
    with replay("replacement", OnePerPage()) as agent:
        apply(agent)
    [rejection] = [line for line in capsys.readouterr().out.splitlines() if "rejected round 1:" in line]
    assert rejection.count("it replaces") == 3


def test_a_call_whose_reply_is_lost_acts_once(capsys):
    with replay("two-rounds", LoseReplies()) as agent:
        completed = apply(agent)
    assert completed
    assert "trying again: the reply was lost" in capsys.readouterr().err


def test_somebody_else_answers_first(capsys):
    with replay("replacement") as agent:

        def find_nothing_while_a_person_rejects(run):
            agent.call(agent.runs.RejectRun, v1.RejectRunRequest(run=run.id, round=1))
            return []

        agent.objections = find_nothing_while_a_person_rejects
        completed = apply(agent)
    assert not completed
    assert "somebody else answered round 1\n[default] REJECTED" in capsys.readouterr().out
