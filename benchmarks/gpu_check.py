"""Tries a prebuilt pipe on a card within a time limit, and writes a report. It needs no network and no compiler.

Only the comparisons need more than Python's own library. One whose packages are missing is skipped.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import re
import signal
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from machine import HERE, Command

BLEU_FLOOR = 37.0
TRAINING_RATIO = 1.5


class Failure(Exception):
    pass


class Skipped(Exception):
    pass


def need(*packages: str) -> None:
    if missing := [name for name in packages if importlib.util.find_spec(name) is None]:
        raise Skipped(f"Python has no {', '.join(missing)}.")


def require(holds: bool, found: str) -> str:
    if not holds:
        raise Failure(found)
    return found


def find_libraries() -> None:
    """A machine without the toolkit often has CUDA's libraries among PyTorch's packages."""
    folders = [folder for root in site.getsitepackages() for folder in sorted(Path(root).glob("nvidia/*/lib"))]
    paths = [os.environ.get("LD_LIBRARY_PATH"), *map(str, folders), "/usr/local/cuda/lib64"]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, paths))


@dataclass
class Visit:
    args: argparse.Namespace
    work: Path
    deadline: float

    def execute(self, command: Command, until: Callable[[], bool] = lambda: False) -> str:
        """Its stdout. It is killed with its children at the deadline, or when `until` holds."""
        with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
            words = [str(word) for word in command]
            process = subprocess.Popen(words, stdout=stdout, stderr=stderr, cwd=self.work, start_new_session=True)
            try:
                while process.poll() is None and time.monotonic() < self.deadline and not until():
                    time.sleep(0.01)
            finally:
                if killed := process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            stdout.seek(0)
            stderr.seek(0)
            if process.returncode != 0 and not (killed and until()):
                cause = "ran out of time" if killed else f"ended with status {process.returncode}"
                raise Failure(f"{' '.join(words)} {cause}\n{stdout.read()[-3000:]}{stderr.read()[-3000:]}")
            return stdout.read()

    def run(self, store: str, options: Command) -> Command:
        places: Command = ["--store", store, "--mirror", self.args.data, "--device", self.args.device]
        return [self.args.pipe, "run", "multi30k", "--json", "--offline", *places, *options]

    def steps(self, store: str, options: Command) -> dict[str, Any]:
        return {step["name"]: step for step in json.loads(self.execute(self.run(store, options)))["steps"]}

    def kernels(self) -> str:
        return self.execute([self.args.pipe, "doctor", "--device", self.args.device])

    def multi30k(self) -> str:
        steps = self.steps("store", ["--set", f"train.updates={self.args.updates}"])
        train, bleu = steps["train"], steps["score"]["metrics"]["bleu"]
        speed = f"{train['metrics']['target_tokens_per_second']:,.0f} target tokens/s"
        found = f"BLEU {bleu:.2f}, and the floor is {BLEU_FLOOR}; {train['seconds']:.0f} s, {speed}, {train['runtime']}"
        return require(bleu >= BLEU_FLOOR and train["runtime"]["engine"].startswith(self.args.device), found)

    def kill_and_resume(self) -> str:
        options: Command = ["--until", "train", "--set", f"train.updates={self.args.updates // 5}"]
        options = [*options, "--set", f"train.checkpoint_every={self.args.updates // 30}"]
        self.execute(self.run("killed", options), lambda: any(self.work.glob("killed/shelves/*/state-*")))
        resumed, straight = (self.steps(store, options)["train"] for store in ("killed", "straight"))
        # An output's folder is named by its digest.
        same = Path(resumed["path"]).name == Path(straight["path"]).name
        found = f"{resumed['status']} with {resumed['metrics']['updates_run']} updates left; same bytes: {same}"
        return require(same and resumed["status"] == "resumed", found)

    def benchmark(self, options: Command) -> str:
        need("torch", "tokenizers", "safetensors")
        sizes: Command = ["--base-tokens", self.args.base_tokens, "--base-updates", self.args.base_updates]
        places: Command = ["--pipe", self.args.pipe, "--work", self.work, "--device", self.args.device]
        return self.execute([sys.executable, HERE / "run.py", self.args.data, *places, *sizes, "--rounds", 1, *options])

    def training_speed(self, options: Command) -> str:
        found = self.benchmark(["--parts", "train-base", *options])
        ratio = re.search(r"training base: ([\d.]+)", found)
        return require(bool(ratio and float(ratio[1]) >= TRAINING_RATIO), f"{found}The target is {TRAINING_RATIO}.")

    def decoding_speed(self) -> str:
        need("ctranslate2")
        try:
            if self.args.device == "cuda":
                self.execute([sys.executable, "-c", "import ctypes; ctypes.CDLL('libcublas.so.12')"])
        except Failure as failure:
            raise Skipped("CTranslate2 needs cuBLAS 12, which this machine lacks.") from failure
        return self.benchmark(["--parts", "decode-base", "--base-sentences", self.args.base_sentences])

    def parts(self) -> dict[str, Callable[[], str]]:
        """Compiling PyTorch's model is slowest, so it is last."""
        return {
            "Kernels": self.kernels,
            "multi30k": self.multi30k,
            "Kill and resume": self.kill_and_resume,
            "Training base, against eager PyTorch": lambda: self.training_speed([]),
            "Beam search, against CTranslate2": self.decoding_speed,
            "Training base, against compiled PyTorch": lambda: self.training_speed(["--compile", "only"]),
        }


def parse_args() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("pipe", type=path, help="the binary, built with --features cuda")
    parser.add_argument("data", type=path, help="a folder with multi30k/, europarl-20k/ and newstest/")
    parser.add_argument("--report", type=path, default="gpu-report.md", help="rewritten after each part")
    parser.add_argument("--seconds", type=int, default=570, help="for all parts together")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"], help="cpu rehearses the script")
    parser.add_argument("--updates", type=int, default=3000, help="of multi30k, at least 30")
    parser.add_argument("--base-tokens", type=int, default=25_000, help="in an update")
    parser.add_argument("--base-updates", type=int, default=150, help="timed on each side")
    parser.add_argument("--base-sentences", type=int, default=3003, help="taken evenly from newstest2014")
    return parser.parse_args()


def main() -> None:
    args, report, failed = parse_args(), "# pipe on this machine\n", 0
    find_libraries()
    with tempfile.TemporaryDirectory() as work:
        for title, part in Visit(args, Path(work), time.monotonic() + args.seconds).parts().items():
            start = time.monotonic()
            try:
                verdict, found = "passed", part()
            except Skipped as reason:
                verdict, found = "skipped", str(reason)
            except (Failure, OSError) as failure:
                verdict, found, failed = "FAILED", str(failure), failed + 1
            indented = "".join(f"    {line}\n" for line in found.splitlines())
            section = f"\n## {title}: {verdict} in {time.monotonic() - start:.0f} s\n\n{indented}"
            print(section, end="", flush=True)
            report += section
            args.report.write_text(report)
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
