"""Fine-tune a model with `transformers` on batches of like length; speed goes to stdout as JSON."""

from __future__ import annotations

import argparse
import json
import random
import time
from pathlib import Path

import torch
from torch.nn import functional as F
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, DataCollatorForSeq2Seq

Example = dict[str, list[int]]


def batches(examples: list[Example], tokens: int) -> list[list[Example]]:
    """Groups the examples by length, so that each group has at most `tokens` a side with its padding."""
    groups: list[list[Example]] = [[]]
    for example in sorted(examples, key=length):
        if (len(groups[-1]) + 1) * length(example) > tokens:
            groups.append([])
        groups[-1].append(example)
    random.Random(1).shuffle(groups)
    return groups


def length(example: Example) -> int:
    return max(len(example["input_ids"]), len(example["labels"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--prefix", default="")
    parser.add_argument("--batch-tokens", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--untimed", type=int, default=2, help="first steps, left out of the speed")
    parser.add_argument("--precision", choices=["f32", "bf16"], default="f32")
    args = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(args.model)
    model = AutoModelForSeq2SeqLM.from_pretrained(args.model, use_cache=False).train()
    sources, targets = (path.read_text().removesuffix("\n").split("\n") for path in (args.source, args.target))
    encoded = tokenizer([args.prefix + line for line in sources], text_target=targets)
    examples = [
        {"input_ids": source, "labels": target}
        for source, target in zip(encoded["input_ids"], encoded["labels"], strict=True)
        if max(len(source), len(target)) <= 251
    ]
    collate = DataCollatorForSeq2Seq(tokenizer, model)
    stream = [collate(group) for group in batches(examples, args.batch_tokens)[: args.steps]]
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-5, betas=(0.9, 0.98), eps=1e-9, fused=True)

    tokens, start = 0, time.perf_counter()
    for step, batch in enumerate(stream, 1):
        labels = batch.pop("labels")
        with torch.autocast("cpu", torch.bfloat16, enabled=args.precision == "bf16"):
            loss = F.cross_entropy(model(**batch).logits.flatten(0, 1), labels.flatten(), label_smoothing=0.1)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        tokens += int((labels >= 0).sum())
        if step == args.untimed:
            tokens, start = 0, time.perf_counter()
    print(json.dumps({"target_tokens_per_second": round(tokens / (time.perf_counter() - start))}))


if __name__ == "__main__":
    main()
