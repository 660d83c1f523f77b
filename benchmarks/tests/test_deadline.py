"""A check that hangs or crashes costs only itself."""

from __future__ import annotations

import io
import os
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from gpu.deadline import Check, has_ended, run_check, run_checks, wait_until
from gpu.report import Report
from gpu.verdict import Verdict, require, skip_without_packages, skip_without_program


def succeed() -> None:
    print("all is well")


def hang() -> None:
    print("found before the hang")
    time.sleep(60)


def start_sleeper(new_session: bool) -> None:
    sleeper = subprocess.Popen(["sleep", "60"], start_new_session=new_session)
    print(sleeper.pid)


def hang_with_children() -> None:
    start_sleeper(new_session=False)
    start_sleeper(new_session=True)
    time.sleep(60)


class DeadlineTest(unittest.TestCase):
    def assert_all_die(self, printed_pids: list[str]) -> None:
        for pid in map(int, printed_pids):
            wait_until(partial(has_ended, pid), time.monotonic() + 5)
            self.assertTrue(has_ended(pid))

    def test_a_running_process_has_not_ended(self) -> None:
        self.assertFalse(has_ended(os.getpid()))

    def test_a_hang_keeps_its_findings_and_leaves_time_for_the_next_check(self) -> None:
        hung, following = run_checks([Check("hangs", 1, hang), Check("follows", 9, succeed)], seconds=10)
        self.assertEqual(hung.verdict, Verdict.FAILED)
        self.assertEqual(hung.findings, "found before the hang\nIt was killed at its deadline of 1 s.\n")
        self.assertLess(hung.seconds, 5)
        self.assertEqual(following.verdict, Verdict.PASSED)

    def test_spare_time_passes_on_up_to_twice_the_share(self) -> None:
        _, hung = run_checks([Check("quick", 19, succeed), Check("hangs", 1, hang)], seconds=10)
        self.assertGreaterEqual(hung.seconds, 1)
        self.assertIn("deadline of 1 s", hung.findings)

    def test_the_deadline_kills_children_inside_and_outside_the_group(self) -> None:
        outcome = run_check(Check("hangs", 1, hang_with_children), seconds=1)
        inside, outside, _ = outcome.findings.splitlines()
        self.assert_all_die([inside, outside])

    def test_a_check_that_passes_leaves_no_process_behind(self) -> None:
        outcome = run_check(Check("leaves a child", 1, partial(start_sleeper, new_session=False)), seconds=30)
        self.assertEqual(outcome.verdict, Verdict.PASSED)
        self.assert_all_die([outcome.findings])

    def test_each_way_to_end_has_its_verdict(self) -> None:
        cases: list[tuple[Callable[[], Any], Verdict, str]] = [
            (succeed, Verdict.PASSED, "all is well"),
            (partial(skip_without_program, "no-such-tool"), Verdict.SKIPPED, "no-such-tool"),
            (partial(skip_without_packages, "no_such_package"), Verdict.SKIPPED, "no_such_package"),
            (partial(require, False, "too slow"), Verdict.FAILED, "too slow"),
            (partial(sys.exit, "a command failed"), Verdict.FAILED, "a command failed"),
            (partial(os.stat, "/no/such/file"), Verdict.FAILED, "FileNotFoundError"),
            (partial(signal.raise_signal, signal.SIGKILL), Verdict.FAILED, "signal 9"),
        ]
        for run, verdict, finding in cases:
            with self.subTest(finding):
                outcome = run_check(Check("check", 1, run), seconds=30)
                self.assertEqual(outcome.verdict, verdict)
                self.assertIn(finding, outcome.findings)

    def test_the_report_is_saved_after_each_check_and_a_skip_is_no_failure(self) -> None:
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
            report = Report(Path(folder) / "report.md", "cpu")
            report.add(run_check(Check("First", 1, partial(skip_without_program, "no-such-tool")), seconds=30))
            self.assertIn("First: skipped", report.path.read_text())
            self.assertFalse(report.has_failure())
            report.add(run_check(Check("Second", 1, partial(require, False, "wrong")), seconds=30))
            self.assertIn("Second: FAILED", report.path.read_text())
            self.assertTrue(report.has_failure())
