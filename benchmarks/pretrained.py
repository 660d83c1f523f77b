"""Compares pipe with `transformers` and CTranslate2 on t5-small, each at its best, in turns within one run."""

from __future__ import annotations

import argparse
import json
import os
from pathlib import Path

import theirs
from ctranslate2.converters import TransformersConverter
from ours import Pipe
from run import CT2_PRECISIONS, Benchmark, fastest, report

import machine
from machine import Command

MODEL = "google-t5/t5-small"
PREFIX = "translate English to German: "
TOKENS = 1024
# `transformers` applies T5's one dropout rate to attention weights and to activations too.
FINE_TUNING = """
[pretrained]
hub = "{model}"
prefix = "{prefix}"

[corpus]
source = "en"
target = "de"
train.europarl = {{ files = [{source}, {target}] }}

[batch]
tokens = {tokens}

[train]
from = "pretrained"
peak_learning_rate = 5e-5
attention_dropout = 0.1
activation_dropout = 0.1
clip_norm = 1.0
"""


def training_files(pipe: Pipe) -> list[Path]:
    return [pipe.data / f"europarl-20k/train.{side}" for side in ("en", "de")]


def pipeline(pipe: Pipe) -> str:
    source, target = (json.dumps(str(path)) for path in training_files(pipe))
    path = pipe.work / "fine-tuning.toml"
    path.write_text(FINE_TUNING.format(model=MODEL, prefix=PREFIX, source=source, target=target, tokens=TOKENS))
    return str(path)


def training(benchmark: Benchmark) -> None:
    pipe, updates, threads = benchmark.pipe, benchmark.args.updates, benchmark.args.threads
    work: Command = [MODEL, *training_files(pipe), "--prefix", PREFIX, "--batch-tokens", TOKENS]

    def peer(settings: theirs.Settings) -> tuple[float, int]:
        return theirs.torch_train(work, settings, updates, threads, "transformers_train.py")

    best = fastest(theirs.torch_settings("cpu", "no"), lambda settings: peer(settings)[0])
    peaks = []

    def ours() -> float:
        run = pipe.train(pipeline(pipe), updates, threads)
        peaks.append(run.peak_bytes)
        return run.tokens_per_second

    benchmark.compare("fine-tuning", "target tokens/s", ours, lambda: peer(best)[0])
    own, other = max(peaks), peer(theirs.Settings(best.options))[1]
    report(f"  peak memory: {own / other:.2f} of the peer's; {own / 1e6:,.0f} against {other / 1e6:,.0f} MB")


def decoding(benchmark: Benchmark, precision: str) -> None:
    pipe, threads = benchmark.pipe, benchmark.args.threads
    converted = pipe.work / "t5-small-ct2"
    if not converted.exists():
        TransformersConverter(MODEL, copy_files=["tokenizer.json"]).convert(str(converted))
    model = pipe.folder(pipeline(pipe), "pretrained")
    text = pipe.news(benchmark.args.sentences)
    sentences = text.count("\n")

    def peer(settings: theirs.Settings) -> float:
        work: Command = [converted, "--prefix", PREFIX, "--precision", CT2_PRECISIONS[precision]]
        return sentences / theirs.ct2_seconds(work, settings, text, "ct2_pretrained.py")

    def ours() -> float:
        options: Command = ["--precision", precision, "--length-penalty", "power", "--threads", threads]
        return sentences / pipe.translate(model, text, options)[1]

    best = fastest(theirs.ct2_settings("cpu", threads), peer)
    benchmark.compare(f"beam 4, {precision}", "sentences/s", ours, lambda: peer(best))
    report(f"  peer: {best}")


def main() -> None:
    target = Path(os.environ.get("CARGO_TARGET_DIR", machine.HERE.parent / "target"))
    parts = ["train", "f32", "int8"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with europarl-20k/ and newstest/")
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts, help="training, or decoding in a precision")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for each side")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side gets")
    parser.add_argument("--updates", type=int, default=10, help="timed in each turn")
    parser.add_argument("--sentences", type=int, default=1000, help="from newstest2014; few would slow the peer")
    parser.add_argument("--pipe", type=Path, default=target / "release/pipe", help="the binary")
    parser.add_argument("--work", type=Path, default=target / "benchmark", help="for stores and models")
    args = parser.parse_args()

    machine.limit_peers()
    args.work.mkdir(parents=True, exist_ok=True)
    pipe = Pipe(args.pipe, args.work.resolve(), args.data.resolve(), "cpu", TOKENS)
    # Every later run is offline, so this one fetches the model.
    machine.execute([pipe.binary, "run", pipeline(pipe), "--until", "pretrained", "--store", pipe.work / "store"])
    benchmark = Benchmark(pipe, args, None)
    report(f"{machine.cpu_name()}, {args.threads} threads. Each ratio is the median of {args.rounds} rounds.")
    for part in args.parts:
        if part == "train":
            training(benchmark)
        else:
            decoding(benchmark, part)


if __name__ == "__main__":
    main()
