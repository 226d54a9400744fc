"""Holds the extended stream of every case to docs/stream.md.

usage: check python tests/conformance/grammar.py ENGINE [CASE...]
"""

import re
import sys
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

from google.protobuf import descriptor_pool, json_format, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

import kit.run
from kit.case import Case
from kit.cli import engine_command, select
from kit.client import Client
from kit.process import ServerProcess

ENGINE = engine_command(Namespace(engine=sys.argv[1]))
COUNTS_IN = {
    "CREATE": "add",
    "UPDATE": "change",
    "DELETE": "remove",
    "FORGET": "forget",
    "MOVE": "move",
    "IMPORT": "import",
    "REFRESH": "drift",
}
ORDER = {
    "plan": r"announced (PENDING PLANNING (object )*changes (PLANNED|DEFERRED|ERRORED) )?outcome ",
    "apply": r"(handover )*(PENDING APPLYING )?(object )*(changes )?((APPLIED|DEFERRED|ERRORED) )?outcome ",
}
EXPANSIONS = ("component_instances", "stack_instances", "expansion_unknown")


@cache
def event_classes() -> dict[str, type]:
    """The kit decodes by the reference's messages, which lack our fields."""
    server = ServerProcess(ENGINE)
    try:
        pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(server.channel))
        names = {phase: f"terraform1.stacks.{phase.title()}StackChanges.Event" for phase in ORDER}
        return {phase: message_factory.GetMessageClass(pool.FindMessageTypeByName(it)) for phase, it in names.items()}
    finally:
        server.kill()


def object_key(addr: dict) -> tuple:
    return addr["component_instance_addr"], addr["resource_instance_addr"], addr.get("deposed_key", "")


def action_key(addr: dict, trigger: dict | None) -> tuple:
    return addr["component_instance_addr"], addr["action_invocation_instance_addr"], str(trigger)


def counted(steps: list[str]) -> Counter:
    return Counter(COUNTS_IN[step] for step in steps if step in COUNTS_IN)


class Stream:
    """The events of one plan or apply, sorted by what they are about."""

    def __init__(self, phase: str, events: list):
        self.phase = phase
        self.progress: list[tuple[str, dict]] = []
        self.descriptions: list[tuple[str, dict]] = []
        self.diagnostics: list[dict] = []
        for event in events:
            decoded = event_classes()[phase].FromString(event.SerializeToString())
            if decoded.WhichOneof("event") == "applied_change":
                continue
            if decoded.WhichOneof("event") == "planned_change":
                decoded.planned_change.ClearField("raw")
            plain = json_format.MessageToDict(decoded, preserving_proto_field_name=True)
            self.progress += plain.get("progress", {}).items()
            self.diagnostics += [plain["diagnostic"]] if "diagnostic" in plain else []
            for description in plain.get("planned_change", {}).get("descriptions", []):
                self.descriptions += description.items()
        self.has_failed = any(diagnostic["severity"] == "ERROR" for diagnostic in self.diagnostics)

    def all(self, kind: str) -> list[dict]:
        return [event for name, event in self.progress if name == kind]

    def described(self, kind: str) -> list[dict]:
        return [description for name, description in self.descriptions if name == kind]

    def words_by_instance(self) -> dict[str, str]:
        words = defaultdict(str)
        has_begun = False
        for kind, event in self.progress:
            if kind in EXPANSIONS or kind == "removed_instance":
                for addr in announced_components(kind, event) if self.phase == "plan" else []:
                    words[addr] += "announced "
                continue
            about = event["change"] if kind == "deferred_resource_instance_planned_change" else event
            addr = about["addr"]["component_instance_addr"]
            word = {"component_instance_changes": "changes", "component_outcome": "outcome"}.get(kind, "object")
            has_begun |= kind == "component_instance_status"
            if kind == "step_done" and event["step"] in ("MOVE", "FORGET") and not has_begun:
                word = "handover"
            words[addr] += f"{event['status'] if kind == 'component_instance_status' else word} "
        return words

    def totals(self) -> dict[str, Counter]:
        names = [*COUNTS_IN.values(), "action_invocation"]
        return {
            event["addr"]["component_instance_addr"]: +Counter({name: event.get(name, 0) for name in names})
            for event in self.all("component_instance_changes")
        }


def announced_components(kind: str, event: dict) -> list[str]:
    if kind == "removed_instance":
        return [event["addr"]["text"]] if event["addr"]["kind"] == "COMPONENT" else []
    if event["block_addr"].split(".")[-2] != "component":
        return []
    placeholder = [event["placeholder_addr"]] if "placeholder_addr" in event else []
    return event.get("instance_addrs", []) + event.get("existing_addrs", []) + placeholder


def faults_of_any(stream: Stream) -> Iterator[str]:
    for addr, words in stream.words_by_instance().items():
        if not re.fullmatch(ORDER[stream.phase], words):
            yield f"{addr} says: {re.sub('(object )+', 'objects ', words)}"
    blocks = Counter(
        event.get("component_addr") or event.get("stack_addr") or event["addr"]
        for kind in EXPANSIONS
        for event in stream.all(kind)
    )
    yield from (f"{block} is expanded {times} times" for block, times in blocks.items() if times > 1)
    seen = set()
    for kind, event in stream.progress:
        addr = event.get("addr")
        if "waited_for" in event and event["waited_for"]["addr"]["text"] not in seen:
            yield f"{addr} waited for {event['waited_for']}, which has not begun"
        if isinstance(addr, dict) and "component_instance_addr" in addr:
            inner = addr.get("resource_instance_addr") or addr.get("action_invocation_instance_addr")
            text = ".".join(filter(None, [addr["component_instance_addr"], inner]))
            seen.add(text)
            if kind.endswith("_outcome"):
                yield from faults_of_outcome(stream, text, event)


def faults_of_outcome(stream: Stream, text: str, event: dict) -> Iterator[str]:
    outcome = event["outcome"]
    kind = outcome["kind"]
    if event["addr"]["parts"]["text"] != text:
        yield f"the parts of {text} are {event['addr']['parts']}"
    if kind == {"plan": "APPLIED", "apply": "PLANNED"}[stream.phase]:
        yield f"{text} is {kind}"
    if ("blocked_by" in outcome) != (kind == "SKIPPED") or ("reason" in outcome) != (kind == "DEFERRED"):
        yield f"{text} ends as {outcome}"
    if kind in ("FAILED", "SKIPPED", "UNKNOWN") and not stream.diagnostics:
        yield f"{text} is {kind}, and no diagnostic says why"
    if kind == "CANCELLED" and not stream.has_failed:
        yield f"{text} is cancelled in a run that was not stopped"


def planned_steps(plan: Stream) -> dict[tuple, list[str]]:
    return {object_key(it["addr"]): it["steps"] for it in plan.described("resource_instance_planned") if "steps" in it}


def faults_of_plan(plan: Stream) -> Iterator[str]:
    for event in plan.all("resource_outcome"):
        if event["outcome"]["kind"] not in ("FAILED", "UNKNOWN"):
            yield f"a plan gives an outcome other than a failure: {event}"
    if plan.has_failed:
        return
    expected = defaultdict(Counter)
    for (component, *_), steps in planned_steps(plan).items():
        expected[component] += counted(steps)
    for action in plan.described("action_invocation_planned"):
        expected[action["addr"]["component_instance_addr"]]["action_invocation"] += 1
    yield from faults_of_totals(plan, expected)


def faults_of_totals(stream: Stream, expected: dict[str, Counter]) -> Iterator[str]:
    totals = defaultdict(Counter, stream.totals())
    for component in {*totals, *expected}:
        if totals[component] != expected[component]:
            yield f"{component} has the totals {totals[component]}, and its steps make {expected[component]}"


def faults_of_apply(plan: Stream, apply: Stream) -> Iterator[str]:
    # An apply that is refused as a whole has only its diagnostic.
    if apply.has_failed and not apply.progress:
        return
    components = [
        {event["addr"]["component_instance_addr"] for event in stream.all("component_outcome")}
        for stream in (plan, apply)
    ]
    yield from (f"{addr} has an outcome in only one of plan and apply" for addr in components[0] ^ components[1])

    steps = planned_steps(plan)
    deferred = {object_key(it["resource_instance"]["addr"]) for it in plan.described("resource_instance_deferred")}
    done = defaultdict(list)
    expected = defaultdict(Counter)
    outcomes = Counter()
    for kind, event in apply.progress:
        if kind == "step_done":
            key = object_key(event["addr"])
            done[key].append(event["step"])
            expected[key[0]] += counted([event["step"]])
            if key not in steps or (outcomes[key] and event["step"] != "FORGET"):
                yield f"{key} has a step that is not due: {event['step']}"
        elif kind == "resource_outcome":
            key = object_key(event["addr"])
            outcomes[key] += 1
            yield from faults_of_change(key, event, steps.get(key), key in deferred, done[key])
        elif kind == "action_outcome":
            outcomes[action_key(event["addr"], event.get("trigger"))] += 1
            if event["outcome"]["kind"] == "APPLIED":
                expected[event["addr"]["component_instance_addr"]]["action_invocation"] += 1

    actions = plan.described("action_invocation_planned")
    actions += [it["action_invocation"] for it in plan.described("action_invocation_deferred")]
    due = {*steps, *deferred, *(action_key(it["addr"], it.get("resource_action_trigger")) for it in actions)}
    yield from (f"{key} has {outcomes[key]} outcomes" for key in {*due, *outcomes} if outcomes[key] != 1)
    yield from faults_of_totals(apply, expected)
    forgets_in_place = any("FORGET" in done[key] and "DELETE" in planned for key, planned in steps.items())
    is_whole = all(event["outcome"]["kind"] == "APPLIED" for event in apply.all("component_outcome"))
    if is_whole and not forgets_in_place:
        yield from faults_of_totals(apply, defaultdict(Counter, plan.totals()))


def faults_of_change(key: tuple, event: dict, steps: list | None, is_deferred: bool, done: list) -> Iterator[str]:
    kind = event["outcome"]["kind"]
    if event.get("done", []) != done:
        yield f"{key} lists {event.get('done')} as done, after {done}"
    if is_deferred:
        is_possible = kind == "DEFERRED"
    elif steps is None:
        is_possible = kind == "FAILED"
    else:
        is_possible = kind != "DEFERRED" or {*steps} - {*done} == {"DELETE"}
    if not is_possible:
        yield f"{key} is {kind}, and was planned as {'deferred' if is_deferred else steps}"
    missing = {*(steps or [])} - {*done} - ({"DELETE"} if "FORGET" in done else set())
    if kind == "APPLIED" and missing:
        yield f"{key} is applied without {missing}"


def faults_of_case(path: Path) -> tuple[int, list[str]]:
    streams: list[Stream] = []

    class Extended(Client):
        def __init__(self, *arguments, **named):
            super().__init__(*arguments, **named, extended=True)

        def plan(self, *arguments):
            return self.keep("plan", super().plan(*arguments))

        def apply(self, *arguments):
            return self.keep("apply", super().apply(*arguments))

        def keep(self, phase: str, stream) -> list:
            events = list(stream)
            streams.append(Stream(phase, events))
            # The kit has no name for our kinds of progress.
            return [event for event in events if not event.HasField("progress")]

    kit.run.Client = Extended
    kit.run.run(Case.load(path), [ENGINE])
    faults = []
    for index, stream in enumerate(streams):
        own = faults_of_plan(stream) if stream.phase == "plan" else faults_of_apply(streams[index - 1], stream)
        faults += [f"stream {index + 1} ({stream.phase}): {fault}" for fault in [*faults_of_any(stream), *own]]
    return len(streams), faults


def main() -> int:
    cases = [path for path in select(sys.argv[2:]) if path.suffix == ".toml"]
    streams = 0
    failed = 0
    with ProcessPoolExecutor(2) as pool:
        for path, (count, faults) in zip(cases, pool.map(faults_of_case, cases), strict=True):
            streams += count
            failed += bool(faults)
            for fault in faults:
                print(f"{path.parent.name}/{path.stem}: {fault}", flush=True)
    print(f"{len(cases) - failed} cases passed, {failed} failed, in {streams} streams")
    return 1 if failed or not streams else 0


if __name__ == "__main__":
    sys.exit(main())
