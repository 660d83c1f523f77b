"""Runs commands and reads the machine."""

from __future__ import annotations

import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
Command = Sequence[str | Path | int]


@dataclass
class Finished:
    stdout: str
    stderr: str
    peak_bytes: int


def wait(process: subprocess.Popen[Any]) -> int:
    """Returns its peak memory."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def execute(command: Command, text: str = "", variables: Mapping[str, str] | None = None) -> Finished:
    with (
        tempfile.TemporaryFile("w+") as stdin,
        tempfile.TemporaryFile("w+") as stdout,
        tempfile.TemporaryFile("w+") as stderr,
    ):
        stdin.write(text)
        stdin.seek(0)
        words = [str(word) for word in command]
        environment = {**os.environ, **(variables or {})}
        process = subprocess.Popen(words, stdin=stdin, stdout=stdout, stderr=stderr, env=environment)
        peak_bytes = wait(process)
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode != 0:
            sys.exit(f"{' '.join(words)} failed:\n{stderr.read()}")
        return Finished(stdout.read(), stderr.read(), peak_bytes)


def cpu_field(name: str) -> str:
    report = Path("/proc/cpuinfo")
    fields = (line.partition(":") for line in (report.read_text() if report.exists() else "").splitlines())
    return next((value.strip() for key, _, value in fields if key.strip() == name), "")


def cpu_name() -> str:
    if not cpu_field("model name"):
        return platform.machine()
    return f"{cpu_field('model name')} (family {cpu_field('cpu family')}, model {cpu_field('model')})"


def is_limited_to_avx2() -> bool:
    """Whether this CPU stands in for one without AVX-512. The peers are then limited as pipe is."""
    return os.environ.get("PIPE_CPU_PATH") == "avx2"


def limit_peers() -> None:
    """Sets the variables by which the peers and their libraries choose their instructions."""
    if is_limited_to_avx2():
        os.environ["ATEN_CPU_CAPABILITY"] = "avx2"
        for variable in ("ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS", "CT2_FORCE_CPU_ISA"):
            os.environ[variable] = "AVX2"


def has(flag: str) -> bool:
    if flag.startswith("avx512") and is_limited_to_avx2():
        return False
    return flag in cpu_field("flags").split()


def peak_gflops(work: Path, threads: int) -> float:
    """All threads at once, since cores may share units and a power budget."""
    target = ["-mavx2", "-mfma"] if is_limited_to_avx2() else ["-march=native"]
    execute(["cc", "-O2", *target, "-ffp-contract=fast", HERE / "peak.c", "-o", work / "peak"])
    with ThreadPoolExecutor(threads) as pool:
        return max(sum(pool.map(lambda _: float(execute([work / "peak"]).stdout), range(threads))) for _ in range(3))
