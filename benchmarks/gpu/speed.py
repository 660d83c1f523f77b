"""Times decoding, and compares our speed with PyTorch's and CTranslate2's."""

from __future__ import annotations

import os
import shutil
import sys

import theirs

from gpu.commands import attempt, output_of
from gpu.setup import Setup
from gpu.training import time_base
from gpu.verdict import Skipped, require, skip_without_packages
from machine import HERE, Command

TRAINING_RATIO = 1.5
DECODING_RUNS = 2
# An untrained model does not know when to stop, so each translation gets about the mean length of newstest's.
FORCED_LENGTH = 28
PYTORCH_PACKAGES = ("torch", "tokenizers", "safetensors")


def check_decoding(setup: Setup) -> None:
    pipe = setup.pipe
    store = setup.new_folder()
    model = setup.run(setup.base_command(store, updates=1))["train"]["path"]
    text = pipe.news(setup.base_sentences)
    sentences = text.count("\n")
    search: Command = ["--beam", 4, "--length-penalty", "power", "--alpha", 1, "--precision", setup.precision]
    lengths: Command = ["--min-length", FORCED_LENGTH, "--max-length", FORCED_LENGTH]
    print(f"base, beam 4, {setup.precision}, {sentences:,} sentences, length forced to {FORCED_LENGTH}")
    for _ in range(DECODING_RUNS):
        start_up, seconds = pipe.translate(model, text, [*search, *lengths])
        print(f"{sentences / seconds:,.1f} sentences/s, after {start_up:.1f} s to the first line")
    shutil.rmtree(store)


def check_against_ctranslate2(setup: Setup) -> None:
    skip_without_packages("ctranslate2", *PYTORCH_PACKAGES)
    if setup.on_gpu:
        skip_without_cublas_12()
    pipe = setup.pipe
    places: Command = ["--pipe", pipe.binary, "--work", setup.new_folder(), "--device", pipe.device]
    sizes: Command = ["--base-tokens", pipe.base_tokens, "--base-sentences", setup.base_sentences, "--rounds", 1]
    print(output_of([sys.executable, HERE / "run.py", pipe.data, "--parts", "decode-base", *places, *sizes]))


def skip_without_cublas_12() -> None:
    # The loader reads LD_LIBRARY_PATH when a process starts, so only a new one sees the folders that were added.
    if attempt([sys.executable, "-c", "import ctypes; ctypes.CDLL('libcublas.so.12')"]).returncode != 0:
        raise Skipped("CTranslate2 needs cuBLAS 12, which this machine lacks.")


def check_against_pytorch(setup: Setup, torch_options: Command) -> None:
    """Trains base on both sides, with the same text, tokenizer and tokens an update."""
    skip_without_packages(*PYTORCH_PACKAGES)
    pipe = setup.pipe
    if setup.on_gpu:
        skip_without_pytorch_for_cuda()
    ours = time_base(setup, "pipe")
    tokenizer = pipe.folder(pipe.base_pipeline(), "bpe") / "tokenizer.json"
    files = [pipe.data / "europarl-20k/train.en", pipe.data / "europarl-20k/train.de"]
    model: Command = ["--shape", "base", "--vocab", 37000, "--tokenizer", tokenizer]
    work: Command = [*files, *model, "--device", pipe.device, "--batch-tokens", pipe.base_tokens]
    settings = theirs.Settings(["--precision", setup.precision, *torch_options], theirs.KEEP_MEMORY)
    peer_speed, _ = theirs.torch_train(work, settings, setup.base_updates, os.cpu_count() or 1)
    ratio = ours.tokens_per_second / peer_speed
    print(f"PyTorch, {setup.precision}: {peer_speed:,.0f} target tokens/s")
    print(f"pipe is {ratio:.2f} times as fast.")
    require(ratio >= TRAINING_RATIO, f"That is below the target of {TRAINING_RATIO}.")


def skip_without_pytorch_for_cuda() -> None:
    version = output_of([sys.executable, "-c", "import torch; print(torch.version.cuda)"])
    if version.strip() == "None":
        raise Skipped("This PyTorch was built without CUDA.")
