"""Runs each check in a process group of its own, which is killed at the check's deadline."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from gpu.verdict import Failure, Skipped, Verdict

SKIPPED_STATUS = 77
# A killed process holds the GPU's memory until it has ended. One that is stuck in the driver may never end.
SECONDS_TO_DIE = 5
LOG_TAIL_BYTES = 4000


@dataclass
class Check:
    title: str
    # The check's share of its part's time, in seconds of a part of the default length.
    allowance: float
    run: Callable[[], None]


@dataclass
class Outcome:
    title: str
    verdict: Verdict
    seconds: float
    findings: str
    # The end of what the check and its commands wrote to stderr.
    log_tail: str


def run_checks(checks: Sequence[Check], seconds: float) -> Iterator[Outcome]:
    """Runs the checks in order, within `seconds` in all.

    A check may use time that earlier ones left over, up to twice its share. It never uses a later check's share.
    """
    end = time.monotonic() + seconds
    scale = seconds / sum(check.allowance for check in checks)
    for index, check in enumerate(checks):
        share = scale * check.allowance
        reserved = scale * sum(later.allowance for later in checks[index + 1 :])
        available = end - time.monotonic() - reserved
        yield run_check(check, min(available, 2 * share))


def run_check(check: Check, seconds: float) -> Outcome:
    """Runs the check in a forked process. What it printed before a hang or a crash is kept."""
    start = time.monotonic()
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        process = multiprocessing.get_context("fork").Process(target=run_in_child, args=(check, stdout, stderr))
        process.start()
        assert process.pid is not None
        try:
            wait_until(lambda: process.exitcode is not None, start + seconds)
            status = process.exitcode
        finally:
            kill_with_descendants(process.pid)
            process.join()
        findings = read_from(stdout, 0)
        log_bytes = stderr.seek(0, os.SEEK_END)
        log_tail = read_from(stderr, max(0, log_bytes - LOG_TAIL_BYTES))
    if status is None:
        findings += f"It was killed at its deadline of {seconds:.0f} s.\n"
    elif status < 0:
        findings += f"It was ended by signal {-status}.\n"
    return Outcome(check.title, verdict_of(status), time.monotonic() - start, findings, log_tail)


def run_in_child(check: Check, stdout: IO[bytes], stderr: IO[bytes]) -> None:
    os.setsid()
    os.dup2(stdout.fileno(), 1)
    os.dup2(stderr.fileno(), 2)
    sys.stdout = open(1, "w", buffering=1, encoding="utf-8", closefd=False)
    sys.stderr = open(2, "w", buffering=1, encoding="utf-8", closefd=False)
    try:
        check.run()
    except Skipped as reason:
        print(reason)
        sys.exit(SKIPPED_STATUS)
    except (Failure, SystemExit) as problem:
        # The other benchmarks' helpers report a failed command through `sys.exit`.
        print(problem)
        sys.exit(1)
    except Exception as error:
        print(f"The check stopped with {error!r}.")
        traceback.print_exc()
        sys.exit(1)


def verdict_of(status: int | None) -> Verdict:
    if status == 0:
        return Verdict.PASSED
    if status == SKIPPED_STATUS:
        return Verdict.SKIPPED
    return Verdict.FAILED


def wait_until(condition: Callable[[], bool], deadline: float) -> None:
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)


def read_from(file: IO[bytes], offset: int) -> str:
    file.seek(offset)
    return file.read().decode(errors="replace")


def kill_with_descendants(leader: int) -> None:
    """Kills the leader's process group, and any descendant that has left it, since that could still hold the GPU."""
    family = process_tree(leader)
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
    for pid in family:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_until(lambda: all(map(has_ended, family)), time.monotonic() + SECONDS_TO_DIE)


def has_ended(pid: int) -> bool:
    try:
        return b"(zombie)" in Path(f"/proc/{pid}/status").read_bytes()
    except OSError:
        return True


def process_tree(root: int) -> list[int]:
    """Returns `root` and its descendants, or nothing if it is not a child of this process any more."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            # The program's name, in brackets, is followed by the state and then by the parent.
            fields = path.read_bytes().rpartition(b")")[2].split()
            parents[int(path.parent.name)] = int(fields[1])
    if parents.get(root) != os.getpid():
        return []
    tree = [root]
    for member in tree:
        tree.extend(pid for pid, parent in parents.items() if parent == member)
    return tree
