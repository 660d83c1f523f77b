"""The output of ncu and compute-sanitizer is read correctly, and a tool that checked nothing does not pass."""

from __future__ import annotations

import io
import unittest
from contextlib import redirect_stdout

from gpu.profiler import last_update, parse_launches, print_time_by_kernel
from gpu.sanitizer import require_clean
from gpu.verdict import Failure

NCU_LOG = """\
==PROF== Connected to process 7 (/tmp/pipe)
==PROF== Disconnected from process 7
"ID","Process ID","Kernel Name","Block Size","Section Name","Metric Name","Metric Unit","Metric Value"
"0","7","adam","(256, 1, 1)","Command line profiler metrics","gpu__time_duration.sum","ns","2,000"
"1","7","embed","(256, 1, 1)","Command line profiler metrics","gpu__time_duration.sum","ns","9,000,000"
"2","7","adam","(256, 1, 1)","Command line profiler metrics","gpu__time_duration.sum","ns","9,000,000"
"3","7","void gemm<a, b>(T)","(384, 1, 1)","Command line profiler metrics","gpu__time_duration.sum","ns","1,500,000"
"4","7","void gemm<a, b>(T)","(384, 1, 1)","Command line profiler metrics","gpu__time_duration.sum","usecond","1,500"
"5","7","adam","(256, 1, 1)","Command line profiler metrics","gpu__time_duration.sum","ns","750,000"
"6","7","adam","(256, 1, 1)","Command line profiler metrics","gpu__time_duration.sum","ns","250,000"
"7","7","round_weights","(256, 1, 1)","Command line profiler metrics","gpu__time_duration.sum","ns","9,000,000"
"""
CLEAN_MEMCHECK = "ERROR SUMMARY: 0 errors"
CLEAN_RACECHECK = "RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)"


def sanitizer_log(*lines: str) -> str:
    return "".join(f"========= {line}\n" for line in ["COMPUTE-SANITIZER", *lines])


class ProfilerTest(unittest.TestCase):
    def test_only_the_last_update_is_summed(self) -> None:
        with redirect_stdout(io.StringIO()) as output:
            print_time_by_kernel(last_update(parse_launches(NCU_LOG)))
        _, gemm, adam, total = (line.split(maxsplit=3) for line in output.getvalue().splitlines())
        self.assertEqual(gemm, ["3.000", "75.0%", "2", "void gemm<a, b>(T)"])
        self.assertEqual(adam, ["1.000", "25.0%", "2", "adam"])
        self.assertEqual(total[:2], ["4.000", "4"])

    def test_a_log_without_launches_fails(self) -> None:
        with self.assertRaisesRegex(Failure, "0 launches"):
            last_update(parse_launches("==WARNING== No kernels were profiled.\n"))


class SanitizerTest(unittest.TestCase):
    def test_clean_summaries_pass(self) -> None:
        require_clean(sanitizer_log(CLEAN_MEMCHECK))
        require_clean(sanitizer_log(CLEAN_RACECHECK))

    def test_faults_and_incomplete_runs_fail(self) -> None:
        logs = [
            sanitizer_log("Invalid __global__ write of size 4 bytes", "ERROR SUMMARY: 1 error"),
            sanitizer_log("ERROR SUMMARY: 20 errors", "ERROR SUMMARY: 10 errors were not printed."),
            sanitizer_log("RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)"),
            sanitizer_log("Error: Device not supported.", CLEAN_RACECHECK),
            sanitizer_log("Error: Target application terminated before first instrumented API call"),
            sanitizer_log(),
        ]
        for log in logs:
            with self.subTest(log), self.assertRaises(Failure):
                require_clean(log)
