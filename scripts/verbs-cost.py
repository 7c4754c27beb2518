#!/usr/bin/env python3
"""Counts what the real back end adds to posting and polling, and fails if it is too much.

It runs benches/verbs_cost under callgrind, on Soft-RoCE in the guest of scripts/rxe-vm. It needs
valgrind, and what that script and the verbs feature need.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = "verbs_cost"
COUNTED = f"{PROGRAM}::counted"
RATIO_MAX = 1.10
# These miss that aim, for the reason in docs/performance.md. They fail if they get any worse.
KNOWN_MISSES = {"chain": 1.25, "kept chain": 1.29}
ALLOCATORS = {"malloc", "calloc", "realloc", "posix_memalign", "aligned_alloc", "memalign"}
# No lock can be taken without an atomic instruction, which callgrind calls a global bus event.
EVENTS = {"Ir": "instructions", "Ge": "atomic instructions", "sysCount": "system calls"}
MUST_BE_EQUAL = ["allocations", "atomic instructions", "system calls", "provider's instructions"]
CALLGRIND = [
    *["env", "LD_BIND_NOW=1", "valgrind", "-q", "--tool=callgrind", "--vgdb=no"],
    *["--collect-atstart=no", f"--toggle-collect={COUNTED}", f"--dump-after={PROGRAM}::measure"],
    *["--collect-bus=yes", "--collect-systime=yes", "--compress-strings=no"],
    "--callgrind-out-file=/run/out/profile",
]

Costs = dict[str, float]
"""What one round costs, by kind."""
Loop = dict[str, dict[str, Costs]]
"""By side, and then by step."""


def build() -> str:
    command = ["cargo", "build", "--locked", "--release", "--bin", PROGRAM, "--features", "verbs"]
    # With the command's features, the libraries are those that scripts/test-on-rxe has built.
    command += ["-p", "muslin-benches", "-p", "muslin-cli"]
    command += ["--message-format", "json-render-diagnostics"]
    said = subprocess.check_output(command, cwd=ROOT)
    return str(next(filter(None, (json.loads(it).get("executable") for it in said.splitlines()))))


def read_profile(path: Path, rounds: int) -> Costs:
    """The format is in the chapter "Callgrind Format Specification" of valgrind's manual."""
    totals: Counter[str] = Counter()
    names: dict[str, str] = {}
    events: list[str] = []
    for line in path.read_text().splitlines():
        if line.startswith("events:"):
            events = line.split()[1:]
        elif line[:1].isalpha():
            key, _, name = line.partition("=")
            names[key] = name
        elif line[:1] not in ("", "#"):
            cost = Counter(dict(zip(events, map(int, line.split()[1:]), strict=False)))
            if (calls := names.pop("calls", None)) is None:
                continue
            # The line holds the whole cost of those calls.
            callee_file = Path(names.pop("cob", names["ob"])).name
            if names["fn"] == COUNTED:
                totals.update({name: cost[event] for event, name in EVENTS.items()})
            if Path(names["ob"]).name == PROGRAM and callee_file.startswith("librxe"):
                totals["provider's instructions"] += cost["Ir"]
            if names["cfn"].partition("@")[0] in ALLOCATORS and cost["Ir"]:
                totals["allocations"] += int(calls.split()[0])
    return {kind: totals[kind] / rounds for kind in ["instructions", *MUST_BE_EQUAL]}


def measure(program: str, out: Path) -> dict[str, Loop]:
    command = f"{shlex.join([*CALLGRIND, program])} >/run/out/steps"
    subprocess.check_call([ROOT / "scripts/rxe-vm", command], env={**os.environ, "OUT": str(out)})
    loops: dict[str, Loop] = defaultdict(lambda: defaultdict(dict))
    for number, line in enumerate((out / "steps").read_text().splitlines(), 1):
        name, side, step, rounds = line.split("\t")
        loops[name][side][step] = read_profile(out / f"profile.{number}", int(rounds))
    return loops


def judge(name: str, loop: Loop) -> list[str]:
    """Prints the loop's rows of the table, and gives what is wrong with it."""
    faults = []
    sums = [0.0, 0.0]
    for step, bare in loop["bare"].items():
        muslin = loop["muslin"][step]
        counts = [bare["instructions"], muslin["instructions"]]
        sums = [total + count for total, count in zip(sums, counts, strict=True)]
        print_row(name, step, *counts)
        if not bare["provider's instructions"]:
            faults.append(f"{name}, {step}: the provider was not seen")
        faults += [
            f"{name}, {step}: {muslin[kind]:g} {kind} against {bare[kind]:g}"
            for kind in MUST_BE_EQUAL
            if muslin[kind] != bare[kind]
        ]
    print_row(name, "the whole round", *sums)
    ratio, limit = sums[1] / sums[0], KNOWN_MISSES.get(name, RATIO_MAX)
    if ratio > limit:
        faults.append(f"{name}: over {limit:.2f} times the instructions")
    elif ratio > RATIO_MAX:
        print(f"KNOWN MISS {name}: over {RATIO_MAX:.2f} times the instructions")
    return faults


def print_row(name: str, step: str, bare: float, muslin: float) -> None:
    print(f"{name:14}{step:20}{bare:7.0f}{muslin:7.0f}{muslin - bare:+7.0f}{muslin / bare:7.3f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="a folder in which to keep callgrind's profiles")
    kept = parser.parse_args().out
    try:
        with TemporaryDirectory() as scratch:
            loops = measure(build(), kept or Path(scratch))
    except subprocess.CalledProcessError as error:
        print(f"verbs-cost: {error.cmd[0]} ended with status {error.returncode}", file=sys.stderr)
        return 2
    control = loops.pop("control")["control"]["control"]
    faults = [f"the control shows no {kind}" for kind in MUST_BE_EQUAL[:3] if not control[kind]]
    print(f"{'loop':14}{'step':20}{'bare':>7}{'muslin':>7}{'added':>7}{'ratio':>7}")
    for name, loop in loops.items():
        faults += judge(name, loop)
    for fault in faults:
        print(f"FAILED {fault}")
    if not faults:
        print(f"Both sides have the same {', '.join(MUST_BE_EQUAL)}.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
