"""Train in PyTorch and print target tokens per second (padding not counted) as JSON.

With --out it also writes a model folder: the mean of the last checkpoints.
"""

from __future__ import annotations

import argparse
import gzip
import json
import random
import sys
import time
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from model import Config, Transformer

SHAPES = {"tiny": (4, 128, 256, 4), "base": (6, 512, 2048, 8), "big": (6, 1024, 4096, 16)}
Pair = tuple[list[int], list[int]]


def read_lines(path: Path) -> list[str]:
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix == ".gz" else data).decode().removesuffix("\n").split("\n")


def learn_bpe(lines: list[str], size: int) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), pre_tokenizers.Punctuation()])
    tokenizer.decoder = decoders.Metaspace()
    special = ["<pad>", "<s>", "</s>", "<unk>"]
    tokenizer.train_from_iterator(
        lines, trainers.BpeTrainer(vocab_size=size, special_tokens=special, show_progress=False)
    )
    return tokenizer


def batches(pairs: list[Pair], budget: int, config: Config, rng: random.Random) -> Iterator[tuple[Tensor, Tensor]]:
    """Endless length-bucketed batches of at most `budget` padded tokens a side."""
    while True:
        rng.shuffle(pairs)
        pairs.sort(key=lambda pair: max(map(len, pair)))
        groups: list[list[Pair]] = [[]]
        for pair in pairs:
            if (len(groups[-1]) + 1) * (max(map(len, pair)) + 1) > budget:
                groups.append([])
            groups[-1].append(pair)
        rng.shuffle(groups)
        for group in filter(None, groups):
            source = [torch.tensor([*s, config.eos_id]) for s, _ in group]
            target = [torch.tensor([config.bos_id, *t, config.eos_id]) for _, t in group]
            yield pad_sequence(source, True, config.pad_id), pad_sequence(target, True, config.pad_id)


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--shape", choices=SHAPES, default="tiny")
    parser.add_argument("--tokenizer", type=Path, help="a tokenizer.json whose ids 0, 1, 2 are PAD, BOS, EOS")
    parser.add_argument("--vocab", type=int, default=8000)
    parser.add_argument("--batch-tokens", type=int, default=2048)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--untimed", type=int, default=10, help="first steps, left out of the speed")
    parser.add_argument("--peak-lr", type=float, default=0.003)
    parser.add_argument("--warmup", type=int, default=800)
    parser.add_argument("--dropout", type=float, default=0.1)
    parser.add_argument("--precision", choices=["f32", "bf16"], default="f32")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--compile-mode", default="default")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--checkpoint-every", type=int, default=100)
    parser.add_argument("--average", type=int, default=5)
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    if args.steps <= args.untimed:
        parser.error("--steps must exceed --untimed")
    return args


def main() -> None:
    args = parse_args()
    torch.manual_seed(args.seed)
    sides = read_lines(args.source), read_lines(args.target)
    tokenizer = (
        Tokenizer.from_file(str(args.tokenizer)) if args.tokenizer else learn_bpe(sides[0] + sides[1], args.vocab)
    )
    source_ids, target_ids = ([e.ids for e in tokenizer.encode_batch(side, add_special_tokens=False)] for side in sides)
    pairs = [pair for pair in zip(source_ids, target_ids, strict=True) if max(map(len, pair)) < 256]
    config = Config(max(args.vocab, tokenizer.get_vocab_size()), *SHAPES[args.shape])
    model = Transformer(config, args.dropout).to(args.device)
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.98), eps=1e-9, fused=True)

    def loss_of(source: Tensor, target: Tensor) -> Tensor:
        with torch.autocast(args.device, torch.bfloat16, enabled=args.precision == "bf16"):
            logits = model(source, target[:, :-1]).flatten(0, 1)
            return F.cross_entropy(logits, target[:, 1:].flatten(), ignore_index=config.pad_id, label_smoothing=0.1)

    step_loss = torch.compile(loss_of, dynamic=True, mode=args.compile_mode) if args.compile else loss_of
    kept: deque[dict[str, Tensor]] = deque(maxlen=args.average)
    stream = list(islice(batches(pairs, args.batch_tokens, config, random.Random(args.seed)), args.steps))
    if args.device != "cpu":
        stream = [(source.pin_memory(), target.pin_memory()) for source, target in stream]
    tokens, start = 0, time.perf_counter()
    for step, (source, target) in enumerate(stream, 1):
        optimizer.param_groups[0]["lr"] = args.peak_lr * min(step / args.warmup, (args.warmup / step) ** 0.5)
        loss = step_loss(source.to(args.device, non_blocking=True), target.to(args.device, non_blocking=True))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        tokens += int((target[:, 1:] != config.pad_id).sum())
        if step == args.untimed:
            loss.item()  # waits for the device
            tokens, start = 0, time.perf_counter()
        if args.out and (step % args.checkpoint_every == 0 or step == args.steps):
            kept.append({name: value.clone() for name, value in model.state_dict().items()})
            print(f"step {step} loss {loss.item():.3f}", file=sys.stderr)
    last_loss, seconds = loss.item(), time.perf_counter() - start
    if args.out:
        model.load_state_dict({name: sum(state[name] for state in kept) / len(kept) for name in kept[0]})
        model.save(args.out)
        tokenizer.save(str(args.out / "tokenizer.json"))
    print(
        json.dumps(
            {"target_tokens_per_second": round(tokens / seconds), "target_tokens": tokens, "loss": round(last_loss, 3)}
        )
    )


if __name__ == "__main__":
    main()
