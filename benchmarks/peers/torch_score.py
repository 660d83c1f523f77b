"""Print the log-probability (natural log, EOS included) of each target line under a model folder."""

from __future__ import annotations

import argparse
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch_train import read_lines

from model import Transformer


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "source", "target"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    model = Transformer.load(args.model)
    config = model.config
    tokenizer = Tokenizer.from_file(str(args.model / "tokenizer.json"))
    for pair in zip(read_lines(args.source), read_lines(args.target), strict=True):
        source, target = (tokenizer.encode(line, add_special_tokens=False).ids for line in pair)
        logits = model(torch.tensor([[*source, config.eos_id]]), torch.tensor([[config.bos_id, *target]]))[0]
        wanted = torch.tensor([*target, config.eos_id])
        print(f"{logits.log_softmax(-1).gather(1, wanted[:, None]).sum():.5f}")


if __name__ == "__main__":
    main()
