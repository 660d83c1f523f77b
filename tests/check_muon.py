"""Repeats pipe's steps of Muon with PyTorch's, given the snapshots of updates 1, 2 and 3."""

import sys
from itertools import pairwise
from pathlib import Path

import torch
from safetensors.torch import load_file

MOMENTUM = 0.95
PEAK_LEARNING_RATE = 0.01

snapshots = [Path(folder) for folder in sys.argv[1:]]
checked = 0
for update, (before, after) in enumerate(pairwise(snapshots), start=2):
    old_weights, new_weights = (load_file(folder / "model.safetensors") for folder in (before, after))
    old_momenta, new_momenta = (load_file(folder / "adam_means.safetensors") for folder in (before, after))
    for name, old in old_weights.items():
        if ".layers." not in name or old.dim() != 2:
            continue
        weight = torch.nn.Parameter(old.clone())
        weight.grad = new_momenta[name] - MOMENTUM * old_momenta[name]
        rate = PEAK_LEARNING_RATE / update**0.5
        muon = torch.optim.Muon([weight], lr=rate, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
        # PyTorch keeps a running mean where pipe keeps a running sum.
        muon.state[weight]["momentum_buffer"] = (1 - MOMENTUM) * old_momenta[name]
        muon.step()

        ours = new_weights[name] - old
        theirs = weight.detach() - old
        # PyTorch orthogonalises in bf16, which magnifies its rounding along small singular values.
        error = (ours - theirs).norm() / theirs.norm()
        assert error < 0.1, (name, update, error)
        checked += 1
assert checked == 32, checked
