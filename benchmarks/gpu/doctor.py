"""Checks the kernels with `pipe doctor`."""

from __future__ import annotations

import json
import subprocess
from collections import defaultdict
from typing import Any

from gpu.commands import attempt, require_success
from gpu.setup import Setup
from gpu.verdict import Skipped, require
from machine import Command

# One entry of `checks` in the output of `pipe doctor --json`.
Comparison = dict[str, Any]


def check_kernels(setup: Setup) -> None:
    """Compares every kernel with the reference on small inputs."""
    judge_doctor(setup, attempt(doctor_command(setup)))


def check_whole_update(setup: Setup) -> None:
    """Compares every kernel at all shapes, and a whole update of base, with the reference on the CPU."""
    comparisons = judge_doctor(setup, attempt([*doctor_command(setup), "--full"]))
    if not setup.on_gpu:
        raise Skipped("Only a GPU's whole update is compared with the CPU's.")
    updates = [entry for entry in comparisons if entry["kernel"].startswith("update")]
    require(bool(updates), "`doctor --full` compared no whole update.")
    for entry in updates:
        print(f"{entry['kernel']}, {entry['precision']}: the error is {entry['error']:.3f} of what is allowed.")


def doctor_command(setup: Setup) -> Command:
    pipe = setup.pipe
    return [pipe.binary, "doctor", "--json", "--device", pipe.device, "--store", pipe.work / "store"]


def judge_doctor(setup: Setup, finished: subprocess.CompletedProcess[str]) -> list[Comparison]:
    """Prints what `doctor` found, fails on any fault, and returns the comparisons of our kernels on the device."""
    require(bool(finished.stdout.strip()), f"`doctor` printed nothing, and ended with status {finished.returncode}.")
    document = json.loads(finished.stdout)
    gpu = document["card"]
    if gpu:
        print(f"{gpu['name']}, compute capability {gpu['compute_capability']}; driver: {gpu['driver']}")
    comparisons = document["checks"]
    print_comparisons(comparisons)
    require(all(entry["failure"] is None for entry in comparisons), "Some kernels differ from the reference.")
    require_success(finished)
    ours = [entry for entry in comparisons if entry["device"] == setup.pipe.device and entry["engine"] == "fused"]
    require(bool(ours), f"`doctor` checked none of our kernels on {setup.pipe.device}.")
    return ours


def print_comparisons(comparisons: list[Comparison]) -> None:
    groups = defaultdict(list)
    for entry in comparisons:
        groups[f"{entry['device']}, {entry['engine']}, {entry['precision']}"].append(entry)
    for name, entries in groups.items():
        failed = [entry for entry in entries if entry["failure"] is not None]
        print(f"{name}: {len(entries) - len(failed)} of {len(entries)} passed")
        for entry in failed:
            print(f"  {entry['kernel']}: {entry['failure']}")
