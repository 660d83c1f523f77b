"""Checks that training is repeatable, reaches its quality, and survives a kill."""

from __future__ import annotations

import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from gpu.commands import logged_words
from gpu.setup import Setup, Step
from gpu.verdict import require
from machine import Command

BLEU_FLOOR = 37.0


@dataclass
class Timing:
    tokens_per_second: float
    digest: str


def check_base_twice(setup: Setup) -> None:
    first = time_base(setup, "first run")
    second = time_base(setup, "second run")
    require(first.digest == second.digest, f"The outputs differ: {first.digest} and {second.digest}.")
    print(f"Both outputs have the digest {first.digest}.")


def time_base(setup: Setup, label: str) -> Timing:
    """Trains base in an empty store, and prints its speed after `label`."""
    store = setup.new_folder()
    step = setup.run(setup.base_command(store, setup.base_updates))["train"]
    shutil.rmtree(store)
    metrics = step["metrics"]
    speed = metrics["target_tokens_per_second"]
    require(speed > 0, "No update was timed.")
    tokens_per_update = metrics["target_tokens"] / metrics["updates_run"]
    milliseconds = 1000 * tokens_per_update / speed
    print(f"{label}: {speed:,.0f} target tokens/s, or {milliseconds:,.1f} ms an update of {tokens_per_update:,.0f}")
    print(f"  {metrics['updates_run']} updates, loss {metrics['loss']:.4f}, {describe_runtime(step)}")
    return Timing(speed, output_digest(step))


def check_multi30k(setup: Setup) -> None:
    options: Command = ["--set", f"train.updates={setup.multi30k_updates}"]
    steps = setup.run(setup.run_command("multi30k", setup.new_folder(), options))
    train = steps["train"]
    speed = train["metrics"]["target_tokens_per_second"]
    bleu = steps["score"]["metrics"]["bleu"]
    print(f"Training took {train['seconds']:.0f} s, at {speed:,.0f} target tokens/s; {describe_runtime(train)}")
    print(f"BLEU is {bleu:.2f} after {setup.multi30k_updates} updates.")
    require(bleu >= BLEU_FLOOR, f"That is below the floor of {BLEU_FLOOR}.")


def check_kill_and_resume(setup: Setup) -> None:
    updates = setup.multi30k_updates // 5
    interval = setup.multi30k_updates // 30
    options = ["--until", "train", "--set", f"train.updates={updates}", "--set", f"train.checkpoint_every={interval}"]
    store = setup.new_folder()
    command = setup.run_command("multi30k", store, options)
    kill_after_first_save(command, store)
    resumed = setup.run(command)["train"]
    require(resumed["status"] == "resumed", f"After the kill, the status is `{resumed['status']}`, not `resumed`.")
    updates_left = resumed["metrics"]["updates_run"]
    print(f"It resumed with {updates_left} of {updates} updates left.")
    require(updates_left > 0, "The kill came too late to test anything. Raise --updates.")
    straight = setup.run(setup.run_command("multi30k", setup.new_folder(), options))["train"]
    require(output_digest(resumed) == output_digest(straight), "Its bytes differ from those of a straight run.")
    print("Its bytes are those of a straight run.")


def kill_after_first_save(command: Command, store: Path) -> None:
    process = subprocess.Popen(logged_words(command), stdout=subprocess.DEVNULL)
    while not any(store.glob("shelves/*/state-*")):
        status = process.poll()
        require(status is None, f"The training ended with status {status} before it could be killed.")
        time.sleep(0.01)
    process.kill()
    process.wait()


def output_digest(step: Step) -> str:
    """The store names an output's folder by the digest of all its files."""
    return Path(step["path"]).name


def describe_runtime(step: Step) -> str:
    runtime = step["runtime"]
    return f"{runtime['engine']}, {runtime['precision']}, micro-batches of {runtime['micro_batch_tokens']:,} tokens"
