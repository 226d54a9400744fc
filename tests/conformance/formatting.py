"""Compares `stackwire fmt` with `terraform fmt` on the kit's files, the examples, and seeded respacings of them.

usage: check python tests/conformance/formatting.py STACKWIRE [RESPACINGS [SEED]]
"""

import difflib
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import kit
from kit.case import Case, write_files

STACKWIRE = Path(sys.argv[1]).resolve()
RESPACINGS = int(sys.argv[2]) if len(sys.argv) > 2 else 4
SEED = sys.argv[3] if len(sys.argv) > 3 else "0"
# Thousands of small files are written, synced and removed, which takes a minute on some disks.
SCRATCH = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
SUFFIXES = (".tf", ".tfvars", ".hcl")
# What no space may split. It need not be exact: both programs get the same text, and must both refuse it if it breaks.
PIECE = re.compile(
    r'<<-?\w+\r?\n|"(?:[^"\\$%\n]|\\.)*"|(?:#|//).*|/\*|\*/|\\.|[$%]+\{~?|~\}|\.\.\.|::|[=!<>]=|=>|&&|\|\|'
    r"|\d[\d.]*(?:[eE][+-]?\d+)?|\w[\w-]*|[ \t]+|\r\n|(?s:.)"
)


def files_under(folder: Path) -> Iterator[tuple[str, bytes]]:
    for path in sorted(folder.rglob("*")):
        if path.name.endswith(SUFFIXES) and path.is_file() and not {".stackwire", "node_modules"} & set(path.parts):
            yield str(path.relative_to(folder)), path.read_bytes()


def originals() -> dict[bytes, str]:
    """Each distinct text, with one place that has it."""
    found = {}
    for folder in [kit.ROOT / "cases", kit.ROOT.parent.parent / "examples"]:
        found |= {text: f"{folder.name}/{name}" for name, text in files_under(folder)}
    for case in map(Case.load, sorted(kit.ROOT.glob("cases/*/*.toml"))):
        for step in case.step:
            step.files = {name: text for name, text in step.files.items() if text is not False}
            with tempfile.TemporaryDirectory(dir=SCRATCH) as bundle:
                write_files(Path(bundle), step)
                found |= {text: f"{case.name}: {name}" for name, text in files_under(Path(bundle))}
    return found


def respaced(text: bytes, rng: random.Random) -> bytes:
    rate = rng.choice([0.05, 0.3, 1])
    gaps = ["", "", " ", "   ", "\t"] * 4 + rng.choice([[], ["/* é */"]])
    ends = ["\n"] * 6 + ["\n\n", " # 名前\n", "// c \n"]
    pieces = []
    in_heredoc = None
    for piece in PIECE.findall(text.decode()):
        if in_heredoc or piece.startswith("<<"):
            # The marker's line, and the line end after it, must stay as they are.
            is_over = piece == "\n" and pieces[-1] == in_heredoc
            in_heredoc = None if is_over else in_heredoc or piece.strip("<-\r\n")
        elif rng.random() < rate:
            if piece == "\n":
                piece = rng.choice(ends)
            elif piece.isspace() and piece != "\r\n":
                piece = rng.choice([" ", "\t", "    "] + ([] if pieces and pieces[-1][-1:].isalnum() else [""]))
            piece = rng.choice(gaps) + piece
        pieces.append(piece)
    result = "".join(pieces)
    if rng.random() < 0.2:
        result = re.sub(r"\r?\n", "\r\n", result)
    if rng.random() < 0.2:
        result = result.rstrip() + rng.choice(["", " \t"])
    return (rng.choice([""] * 9 + ["\ufeff"]) + result.removeprefix("\ufeff")).encode()


def folder_of(work: Path, name: str, texts: list[bytes]) -> Path:
    (work / name).mkdir()
    for number, text in enumerate(texts):
        (work / name / f"{number}.tf").write_bytes(text)
    return work / name


def run(folder: Path, *command: str | Path, stdin: str = "") -> subprocess.CompletedProcess[bytes]:
    environment = os.environ | {"CHECKPOINT_DISABLE": "1"}
    return subprocess.run(command, cwd=folder, env=environment, input=stdin.encode(), capture_output=True)


def problems(work: Path, names: list[str], texts: list[bytes]) -> Iterator[str]:
    theirs, ours, patched = (folder_of(work, name, texts) for name in ["theirs", "ours", "patched"])
    errors = run(theirs, kit.REFERENCE[0], "fmt", "-no-color").stderr.decode(errors="replace")
    they_refuse = set(re.findall(r"^  on (\d+\.tf) line", errors, re.M))
    report = json.loads(run(ours, STACKWIRE, "fmt", "--diff", "--json").stdout)
    we_refuse = {diagnostic["snippet"]["path"] for diagnostic in report["diagnostics"]}
    listed = {change["path"] for change in report["changed"]}
    run(patched, "git", "apply", "-", stdin="".join(change["diff"] for change in report["changed"])).check_returncode()
    again = run(ours, STACKWIRE, "fmt", "--check").stdout.decode().splitlines()

    for number, (name, text) in enumerate(zip(names, texts)):
        file = f"{number}.tf"
        expected, actual = (theirs / file).read_bytes(), (ours / file).read_bytes()
        if (file in they_refuse) != (file in we_refuse):
            yield f"{name}: only {'Terraform' if file in they_refuse else 'Stackwire'} refuses it"
        elif actual != expected:
            lines = [[repr(line) for line in side.split(b"\n")] for side in (expected, actual)]
            yield "\n".join([name, *difflib.unified_diff(*lines, "terraform", "stackwire", n=1, lineterm="")][:20])
        if file in again:
            yield f"{name}: a second run would change it again"
        if (file in listed) != (actual != text):
            yield f"{name}: the list of changed files is wrong about it"
        if (patched / file).read_bytes() != actual:
            yield f"{name}: its diff gives another text"
    print(f"{len(texts)} files: {len(listed)} changed, and {len(we_refuse)} have syntax errors")
    if len(listed) < len(texts) / 2:
        yield "too few files changed for the comparison to mean much"


def main() -> int:
    # The diff compares a long file in parts, which this one shifts by losing lines.
    names, texts = ["a long file"], [b'b {\na="${\nx\n}"\n}\n' * 1500]
    for text, name in originals().items():
        names += [name, *(f"{name}, respacing {number}" for number in range(RESPACINGS))]
        texts += [text, *(respaced(text, random.Random(f"{SEED} {name} {number}")) for number in range(RESPACINGS))]
    with tempfile.TemporaryDirectory(dir=SCRATCH) as work:
        found = list(problems(Path(work), names, texts))
    print(*found[:20], f"{len(found)} problems", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
