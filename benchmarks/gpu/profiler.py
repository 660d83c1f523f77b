"""Profiles one update of base with Nsight Compute (`ncu`), and sums its time by kernel."""

from __future__ import annotations

import csv
from collections import defaultdict
from dataclasses import dataclass
from itertools import dropwhile

from gpu.commands import attempt, require_success
from gpu.setup import Setup
from gpu.verdict import Skipped, require, skip_without_program
from machine import Command

METRIC = "gpu__time_duration.sum"
# Older versions of ncu spell the units out.
MILLISECONDS_PER_UNIT = {"ns": 1e-6, "nsecond": 1e-6, "us": 1e-3, "usecond": 1e-3, "ms": 1.0, "msecond": 1.0}
OPTIMISER_KERNEL = "adam"


@dataclass
class Launch:
    kernel: str
    milliseconds: float


def check_profile(setup: Setup) -> None:
    skip_without_program("ncu")
    folder = setup.new_folder()
    log_file = folder / "ncu.csv"
    # By default ncu locks the GPU's clocks, and flushes its caches before each kernel. Training does neither.
    conditions = ["--clock-control", "none", "--cache-control", "none"]
    output: Command = ["--csv", "--print-units", "base", "--log-file", log_file]
    # The first update also allocates and sets cuBLAS up, so the second one is reported.
    training = setup.base_command(folder / "store", updates=2)
    finished = attempt(["ncu", "--metrics", METRIC, *conditions, *output, *training])
    log = log_file.read_text(errors="replace") if log_file.exists() else ""
    for line in log.splitlines():
        if line.startswith(("==ERROR==", "==WARNING==")):
            print(line)
    launches = parse_launches(log)
    if not launches and not setup.on_gpu:
        raise Skipped("The CPU launches no kernel to profile.")
    require_success(finished)
    setup.read_steps(finished.stdout)
    print_time_by_kernel(last_update(launches))


def parse_launches(log: str) -> list[Launch]:
    """Reads the CSV table, which ncu's own messages surround."""
    lines = [line for line in log.splitlines() if not line.startswith("==")]
    table = dropwhile(lambda line: not line.startswith('"ID"'), lines)
    launches = []
    for row in csv.DictReader(table):
        if row["Metric Name"] == METRIC:
            value = float(row["Metric Value"].replace(",", ""))
            launches.append(Launch(row["Kernel Name"], value * MILLISECONDS_PER_UNIT[row["Metric Unit"]]))
    return launches


def last_update(launches: list[Launch]) -> list[Launch]:
    """Returns what ran after the last optimiser step but one, up to and with the last."""
    ends: list[int] = []
    for index, launch in enumerate(launches):
        if launch.kernel != OPTIMISER_KERNEL:
            continue
        # Launches of the optimiser that follow each other are one step.
        if ends and ends[-1] == index:
            ends.pop()
        ends.append(index + 1)
    require(len(ends) >= 2, f"ncu saw {len(launches)} launches, but no two updates that end in `{OPTIMISER_KERNEL}`.")
    return launches[ends[-2] : ends[-1]]


def print_time_by_kernel(launches: list[Launch]) -> None:
    times = defaultdict(list)
    for launch in launches:
        times[launch.kernel].append(launch.milliseconds)
    total = sum(launch.milliseconds for launch in launches)
    require(total > 0, "ncu measured no time.")
    print(f"{'ms':>9} {'share':>6} {'launches':>8}  kernel")
    for kernel in sorted(times, key=lambda name: sum(times[name]), reverse=True):
        milliseconds = sum(times[kernel])
        print(f"{milliseconds:9.3f} {milliseconds / total:6.1%} {len(times[kernel]):8}  {kernel[:120]}")
    print(f"{total:9.3f} {'':6} {len(launches):8}  in all, without the gaps between kernels")
