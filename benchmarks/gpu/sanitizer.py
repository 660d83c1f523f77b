"""Looks for bad memory accesses and races in shared memory with `compute-sanitizer`."""

from __future__ import annotations

import re
import subprocess

from gpu.commands import attempt, require_success
from gpu.doctor import doctor_command, judge_doctor
from gpu.setup import Setup
from gpu.verdict import Skipped, require, skip_without_program
from machine import Command

SUMMARY = re.compile(r"^=+ (?:ERROR|RACECHECK) SUMMARY: (\d+) (?:error|hazard)", re.MULTILINE)
# The sanitizer's complaints about itself, such as "Device not supported", can precede a clean summary.
TOOL_ERROR = re.compile(r"^=+ (?:Error:|Internal Sanitizer Error)", re.MULTILINE)
NO_CUDA_CALL = "before first instrumented API call"
SHOWN_LINES = 60

# `pipe` checks the status of its own CUDA calls, and libraries make some that are meant to fail.
MEMCHECK = ["--tool", "memcheck", "--report-api-errors", "no"]
# A race inside cuBLAS would not be ours to fix, so no time is spent on its GEMMs.
RACECHECK = ["--tool", "racecheck", "--kernel-name-exclude", "kns=gemm", "--kernel-name-exclude", "kns=nvjet"]


def check_kernels_for_bad_accesses(setup: Setup) -> None:
    judge_doctor(setup, sanitize(setup, MEMCHECK, doctor_command(setup)))


def check_kernels_for_races(setup: Setup) -> None:
    judge_doctor(setup, sanitize(setup, RACECHECK, doctor_command(setup)))


def check_update_for_bad_accesses(setup: Setup) -> None:
    finished = sanitize(setup, MEMCHECK, setup.base_command(setup.new_folder(), updates=1))
    require_success(finished)
    step = setup.read_steps(finished.stdout)["train"]
    print(f"The update had {step['metrics']['target_tokens']:,} target tokens.")


def sanitize(setup: Setup, tool: Command, command: Command) -> subprocess.CompletedProcess[str]:
    """Runs the command under the tool. The caller checks its output, since a command that never ran looks clean."""
    skip_without_program("compute-sanitizer")
    log_file = setup.new_folder() / "sanitizer.log"
    options: Command = ["--log-file", log_file, "--print-limit", 10, "--show-backtrace", "device"]
    finished = attempt(["compute-sanitizer", *tool, *options, *command])
    require(log_file.exists(), f"compute-sanitizer wrote no log, and ended with status {finished.returncode}.")
    log = log_file.read_text(errors="replace")
    if NO_CUDA_CALL in log and not setup.on_gpu:
        raise Skipped("The CPU launches no kernel to check.")
    print("\n".join(log.splitlines()[:SHOWN_LINES]))
    require_clean(log)
    return finished


def require_clean(log: str) -> None:
    counts = [int(count) for count in SUMMARY.findall(log)]
    require(bool(counts), "compute-sanitizer gave no summary.")
    require(TOOL_ERROR.search(log) is None, "compute-sanitizer could not check the whole run.")
    require(max(counts) == 0, f"compute-sanitizer's count of errors or hazards is {max(counts)}.")
