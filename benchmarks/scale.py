"""Times `init`, `corpus`, `bpe`, `batch` and the start of `train` at WMT's size, beside SentencePiece."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import machine
from machine import HERE, Command, execute

VOCABULARY = 37_000


def timed(command: Command) -> tuple[float, machine.Finished]:
    start = time.perf_counter()
    finished = execute(command)
    return time.perf_counter() - start, finished


def first_update(command: Command) -> tuple[float, int]:
    """`train` gives the length of an epoch when it has its model and its first batch."""
    start = time.perf_counter()
    with subprocess.Popen([str(word) for word in command], stderr=subprocess.PIPE, text=True) as process:
        if not any("an epoch is" in line for line in process.stderr or []):
            sys.exit("train did not start")
        seconds = time.perf_counter() - start
        process.kill()
        return seconds, machine.wait(process)


def stand_in(args: argparse.Namespace, pairs: int) -> Path:
    folder: Path = args.work / f"stand-in-{pairs}"
    if not (folder / "complete").exists():
        folder.mkdir(parents=True, exist_ok=True)
        execute([sys.executable, HERE / "stand_in.py", args.data / "europarl-20k", pairs, folder])
        (folder / "complete").touch()
    return folder


def ours(args: argparse.Namespace) -> float:
    """In the stand-in's folder, with `init`'s cleaning and held-out sets. Returns the seconds of the three stages."""
    for earlier in ("artifacts", "pipelines"):
        shutil.rmtree(earlier, ignore_errors=True)
    languages = ["--source", "en", "--target", "de"]
    print(f"  init: {timed([args.pipe, 'init', 'own', *languages, '--train', 'train.en', 'train.de'])[0]:.1f} s")
    run: Command = [args.pipe, "run", "own", "--json", "--store", "artifacts", "--threads", args.threads]
    run = [*run, "--set", f"bpe.vocab_size={VOCABULARY}"]
    total = 0.0
    for step in ("corpus", "bpe", "batch"):
        seconds, finished = timed([*run, "--until", step])
        metrics: dict[str, Any] = json.loads(finished.stdout)["steps"][-1]["metrics"]
        print(f"  {step}: {seconds:.1f} s, {finished.peak_bytes / 1e6:,.0f} MB, {metrics}", flush=True)
        total += seconds
    seconds, peak_bytes = first_update([*run, "--until", "train"])
    print(f"  train, from the command to its first update: {seconds:.1f} s, {peak_bytes / 1e6:,.0f} MB with the model")
    return total


def main() -> None:
    target = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parent / "target"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("data", type=lambda text: Path(text).resolve(), help="a folder with europarl-20k/")
    parser.add_argument("--pairs", type=int, nargs="+", default=[450_000, 4_500_000], help="the stand-ins' sizes")
    parser.add_argument("--no-peer", action="store_true", help="leave out SentencePiece")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for each side")
    parser.add_argument("--pipe", type=lambda text: Path(text).resolve(), default=target.resolve() / "release/pipe")
    parser.add_argument("--work", type=lambda text: Path(text).resolve(), default=target.resolve() / "benchmark")
    args = parser.parse_args()
    print(f"{machine.cpu_name()}, {args.threads} threads")
    for pairs in args.pairs:
        os.chdir(stand_in(args, pairs))
        print(f"{pairs:,} pairs", flush=True)
        own = ours(args)
        print(f"  corpus, bpe and batch together: {own:.1f} s", flush=True)
        if not args.no_peer:
            work: Command = ["train.en", "train.de", "--vocab", VOCABULARY, "--threads", args.threads]
            finished = execute([sys.executable, HERE / "peers/spm_bpe.py", *work])
            peer = json.loads(finished.stdout)
            times = f"{peer['training']:.1f} s to train and {peer['encoding']:.1f} s to encode"
            print(f"  SentencePiece: {times}, {finished.peak_bytes / 1e6:,.0f} MB")
            print(f"  ours is {sum(peer.values()) / own:.2f} times as fast", flush=True)


if __name__ == "__main__":
    main()
