"""Compares pipe with PyTorch and CTranslate2, each at its best, in turns within one run."""

from __future__ import annotations

import argparse
import gzip
import os
import statistics
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import theirs
from ours import Pipe

import machine
from machine import Command

PARTS = ["train-tiny", "train-base", "decode-tiny", "decode-base", "threads", "start"]
WIDTHS = {"tiny": 128, "base": 512}
# On a GPU, CTranslate2 is usually run in fp16.
CT2_PRECISIONS = {"f32": "float32", "int8": "int8", "bf16": "float16"}


def spread(values: Sequence[float], digits: int = 2) -> str:
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def report(line: str) -> None:
    print(line, flush=True)


def fastest(choices: list[theirs.Settings], speed: Callable[[theirs.Settings], float]) -> theirs.Settings:
    if len(choices) == 1:
        return choices[0]
    speeds = [speed(settings) for settings in choices]
    for settings, found in zip(choices, speeds, strict=True):
        print(f"  tried {settings}: {found:,.1f}", file=sys.stderr)
    return choices[speeds.index(max(speeds))]


@dataclass
class Search:
    """A beam search that both sides run alike."""

    model: Path
    text: str
    precision: str
    # An untrained model never ends a sentence.
    forced_length: int | None

    @property
    def sentences(self) -> int:
        return self.text.count("\n")

    def own_options(self) -> Command:
        options: Command = ["--precision", self.precision, "--length-penalty", "power", "--alpha", 1]
        if self.forced_length is None:
            return options
        return [*options, "--min-length", self.forced_length, "--max-length", self.forced_length]

    def peer_options(self) -> Command:
        options: Command = [self.model, "--precision", CT2_PRECISIONS[self.precision]]
        if self.forced_length is None:
            return options
        return [*options, "--length", self.forced_length]


@dataclass
class Benchmark:
    pipe: Pipe
    args: argparse.Namespace
    peak_gflops: float | None

    def compare(self, name: str, unit: str, ours: Callable[[], float], peer: Callable[[], float]) -> float:
        """Returns our median speed."""
        rounds = [(ours(), peer()) for _ in range(self.args.rounds)]
        own, other = (statistics.median(side) for side in zip(*rounds, strict=True))
        report(f"{name}: {spread([a / b for a, b in rounds])} times the peer; {own:,.1f} against {other:,.1f} {unit}")
        return float(own)

    def training(self, shape: str) -> None:
        data, threads = self.pipe.data, self.args.threads
        if shape == "tiny":
            pipeline, updates, vocabulary = "multi30k", self.args.tiny_updates, 8000
            files = [data / "multi30k/train.en.gz", data / "multi30k/train.de.gz"]
        else:
            pipeline, updates, vocabulary = self.pipe.base_pipeline(), self.args.base_updates, 37000
            files = [data / "europarl-20k/train.en", data / "europarl-20k/train.de"]
        tokenizer = self.pipe.folder(pipeline, "bpe") / "tokenizer.json"
        work: Command = [*files, "--shape", shape, "--vocab", vocabulary, "--tokenizer", tokenizer]
        tokens = self.args.base_tokens if shape == "base" else 2048
        work = [*work, "--device", self.args.device, "--batch-tokens", tokens]
        choices = theirs.torch_settings(self.args.device, self.args.compile)
        best = fastest(choices, lambda settings: theirs.torch_train(work, settings, updates, threads)[0])
        runs = []

        def ours() -> float:
            runs.append(self.pipe.train(pipeline, updates, threads))
            return runs[-1].tokens_per_second

        speed = self.compare(
            f"training {shape}", "target tokens/s", ours, lambda: theirs.torch_train(work, best, updates, threads)[0]
        )
        # A weight takes two operations forward and four backward, and the encoder's tokens are taken to be as many.
        # The CPU skips nearly all of the output layer's backward pass, so that does not count.
        skipped = 4 * vocabulary * WIDTHS[shape] if self.args.device == "cpu" else 0
        gflops = (6 * runs[0].step["metrics"]["parameters"] - skipped) * speed / 1e9
        runtime = runs[0].step["runtime"]
        share = f"{gflops / self.peak_gflops:.0%} of the f32 peak" if self.peak_gflops else f"{gflops:,.0f} GFLOP/s"
        report(f"  ours: {runtime['engine']}, {runtime['precision']}, {share}")
        report(f"  peer: {best}")
        if self.args.device != "cpu":
            return
        own = max(run.peak_bytes for run in runs)
        other = theirs.torch_train(work, theirs.Settings(best.options), updates, threads)[1]
        report(f"  peak memory: {own / other:.2f} of the peer's; {own / 1e6:,.0f} against {other / 1e6:,.0f} MB")

    def news(self) -> str:
        return self.pipe.news(self.args.base_sentences)

    def decoding(self, shape: str) -> None:
        if shape == "tiny":
            model = self.args.tiny_model or self.pipe.folder("multi30k", "average")
            text = gzip.decompress((self.pipe.data / "multi30k/test_2016_flickr.en.gz").read_bytes()).decode()
        else:
            model, text = self.pipe.folder(self.pipe.base_pipeline(), "train"), self.news()
        for precision in ("f32", "int8") if self.args.device == "cpu" else ("bf16",):
            search = Search(model, text, precision, forced_length=28 if shape == "base" else None)
            name = f"beam 4, {shape}, {precision}"
            peer = self.best_peer(search, [])
            self.compare_decoding(name, search, [], peer)
            if shape == "tiny" and precision == "int8":
                option = f"--shortlist={self.pipe.shortlist()}"
                self.compare_decoding(f"{name}, shortlist against none", search, [option], peer)
                peer = self.best_peer(search, [option])
                self.compare_decoding(f"{name}, shortlist against vmap", search, [option], peer)

    def peer_speed(self, search: Search, settings: theirs.Settings) -> float:
        work = [*search.peer_options(), "--device", self.args.device]
        return search.sentences / theirs.ct2_seconds(work, settings, search.text)

    def best_peer(self, search: Search, options: Command) -> theirs.Settings:
        choices = [
            theirs.Settings([*settings.options, *options], settings.variables)
            for settings in theirs.ct2_settings(self.args.device, self.args.threads)
        ]
        return fastest(choices, lambda settings: self.peer_speed(search, settings))

    def compare_decoding(self, name: str, search: Search, options: Command, peer: theirs.Settings) -> None:
        def ours() -> float:
            own = [*search.own_options(), *options, "--threads", self.args.threads]
            return search.sentences / self.pipe.translate(search.model, search.text, own)[1]

        self.compare(name, "sentences/s", ours, lambda: self.peer_speed(search, peer))
        report(f"  peer: {peer}")

    def scaling(self, unit: str) -> None:
        """One training on all cores, as threads or as ranks, against one on a single core."""
        cores, updates = self.args.threads, self.args.tiny_updates

        def speed(threads: int = 1, ranks: int = 1, store: int = 0) -> float:
            return self.pipe.train("multi30k", updates, threads, f"timing-{store}", ranks).tokens_per_second

        shared, apart = [], []
        with ThreadPoolExecutor(cores) as pool:
            for _ in range(self.args.rounds):
                alone = speed()
                shared.append(speed(**{unit: cores}) / alone)
                apart.append(sum(pool.map(lambda store: speed(store=store), range(cores))) / alone)
        share = spread([one / other for one, other in zip(shared, apart, strict=True)])
        report(f"{cores} {unit} against one: {spread(shared)}; independent runs: {spread(apart)}; of those: {share}")

    def start(self) -> None:
        model, line = self.pipe.folder(self.pipe.base_pipeline(), "train"), self.news().split("\n")[0] + "\n"
        options: Command = ["--min-length", 28, "--max-length", 28, "--threads", self.args.threads]
        # The first run only brings the file into the page cache.
        seconds = [self.pipe.translate(model, line, options)[0] for _ in range(self.args.rounds + 1)][1:]
        report(f"translate, base, start to a first line of 28 tokens: {spread(seconds)} s")


def parse_args() -> argparse.Namespace:
    target = Path(os.environ.get("CARGO_TARGET_DIR", machine.HERE.parent / "target"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with multi30k/, europarl-20k/ and newstest/")
    parser.add_argument("--parts", nargs="*", choices=[*PARTS, "ranks"], default=PARTS, help="`ranks` needs MPI")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"], help="passed to pipe and to the peers")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for each side")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side gets")
    parser.add_argument("--tiny-updates", type=int, default=60, help="timed in each turn")
    parser.add_argument("--base-updates", type=int, default=8, help="timed in each turn")
    parser.add_argument("--base-tokens", type=int, default=2048, help="in an update")
    parser.add_argument("--base-sentences", type=int, default=3003, help="taken evenly from newstest2014")
    parser.add_argument("--tiny-model", type=Path, help="a trained multi30k model; else one is trained, once")
    parser.add_argument(
        "--compile",
        nargs="?",
        choices=["no", "also", "only"],
        default="no",
        const="also",
        help="torch.compile takes minutes",
    )
    parser.add_argument("--pipe", type=Path, default=target / "release/pipe", help="the binary")
    parser.add_argument("--work", type=Path, default=target / "benchmark", help="for stores and models")
    return parser.parse_args()


def main() -> None:
    args = parse_args()
    machine.limit_peers()
    args.work.mkdir(parents=True, exist_ok=True)
    pipe = Pipe(args.pipe, args.work.resolve(), args.data.resolve(), args.device, args.base_tokens)
    peak = machine.peak_gflops(pipe.work, args.threads) if args.device == "cpu" else None
    benchmark = Benchmark(pipe, args, peak)
    cpu = machine.cpu_name() + (", limited to AVX2" if machine.is_limited_to_avx2() else "")
    report(f"{cpu}, {args.threads} threads" + (f", f32 peak {peak:.0f} GFLOP/s" if peak else ""))
    report(f"Each ratio is the median of {args.rounds} rounds, with its range.")
    for part in args.parts:
        match part.split("-"):
            case ["train", shape]:
                benchmark.training(shape)
            case ["decode", shape]:
                benchmark.decoding(shape)
            case ["threads" | "ranks"]:
                benchmark.scaling(part)
            case _:
                benchmark.start()


if __name__ == "__main__":
    main()
