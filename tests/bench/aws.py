"""Times a no-change plan with the real AWS provider beside the reference, against a simulator on loopback.

usage: tests/conformance/check python tests/bench/aws.py ENGINE [--runs N] [--cold]
"""

import argparse
import json
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from kit import REFERENCE, ROOT, aws, wire
from kit.case import Case, new_bundle, write_files
from kit.cli import engine_command
from kit.client import Client, fold, selection

CASE = Case.load(ROOT / "cases" / "aws" / "table-and-queue.toml")
STEP = CASE.step[0]


@contextmanager
def memory_samples(pid: int) -> Iterator[list[int]]:
    """The resident memory of a process and all its descendants together, every 50 ms."""
    samples: list[int] = []
    done = threading.Event()

    def sample() -> None:
        root = psutil.Process(pid)
        while not done.wait(0.05):
            with suppress(psutil.NoSuchProcess):
                samples.append(sum(each.memory_info().rss for each in [root, *root.children(recursive=True)]))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def checked(stream) -> list:
    events = list(stream)
    if errors := [event.diagnostic.summary for event in events if event.diagnostic.severity == 1]:
        raise RuntimeError(f"the run failed: {errors[:3]}")
    return events


def create(command: list[str], bundle: Path, env: dict[str, str]) -> dict:
    """Applies the case's first step, which also warms the engine's caches, and returns the raw state."""
    state: dict = {}
    with Client(command, env, timeout=600) as client:
        client.open(bundle, CASE.providers)
        fold(checked(client.apply(checked(client.plan({}, STEP.inputs)), {})), state, {})
    return state


def replan(command: list[str], bundle: Path, env: dict[str, str], state: dict) -> dict[str, float]:
    began = time.perf_counter()
    with Client(command, env, timeout=600) as client, memory_samples(client.server.process.pid) as samples:
        client.open(bundle, CASE.providers)
        events = checked(client.plan(state, STEP.inputs))
        wall = time.perf_counter() - began
    described = [description for event in events for description in event.planned_change.descriptions]
    actions = [d.resource_instance_planned.actions for d in described if d.HasField("resource_instance_planned")]
    if not actions or any(set(each) - {0} for each in actions):
        raise RuntimeError(f"{command[0]} did not plan to leave the objects as they are")
    return {"wall": wall, "mib": max(samples) / 2**20}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cold", action="store_true", help="start every plan with an empty cache")
    options = parser.parse_args()
    wire.pool()
    commands = {"engine": engine_command(options), "reference": REFERENCE}
    with tempfile.TemporaryDirectory(prefix="bench") as folder, aws.account() as env:
        list(map(selection, CASE.providers))
        if not options.cold:
            # Otherwise the kit gives each process an empty one.
            env["XDG_CACHE_HOME"] = f"{folder}/cache"
        bundle = Path(folder, "bundle")
        bundle.mkdir()
        new_bundle(bundle)
        write_files(bundle, STEP)
        state = create(commands["engine"], bundle, env)
        runs = [{who: replan(c, bundle, env, state) for who, c in commands.items()} for _ in range(options.runs)]
    medians = {who: {key: statistics.median(r[who][key] for r in runs) for key in ("wall", "mib")} for who in commands}
    medians["better by"] = {key: medians["reference"][key] / medians["engine"][key] for key in ("wall", "mib")}
    for who, figures in medians.items():
        print(f"{who:10}", json.dumps({key: round(figure, 2) for key, figure in figures.items()}))


if __name__ == "__main__":
    main()
