"""Holds an `attention` step's table against PyTorch. The arguments are the folders of the model, decode and it."""

import sys
from pathlib import Path

import pyarrow.parquet as parquet
import torch
from tokenizers import Tokenizer

sys.path.insert(0, str(Path(__file__).parent.parent / "benchmarks" / "peers"))
from model import Attention, Transformer  # noqa: E402

folder, decoded, attended = map(Path, sys.argv[1:])
model, tokenizer = Transformer.load(folder), Tokenizer.from_file(str(folder / "tokenizer.json"))
inputs = {}
for name, module in model.named_modules():
    if isinstance(module, Attention):
        module.register_forward_pre_hook(lambda module, given, name=name: inputs.update({name: (module, *given)}))
pair = parquet.read_table(decoded / "translations.parquet").to_pylist()[0]
source, target = (tokenizer.encode(pair[side]).ids for side in ("source", "hypothesis"))
with torch.no_grad():
    model(torch.tensor([source + [2]]), torch.tensor([[1] + target]))
    expected = {}
    for name, (module, x, memory, visible) in inputs.items():
        q, k = (
            t[0].unflatten(-1, (module.heads, -1)).transpose(0, 1) for t in (module.q_proj(x), module.k_proj(memory))
        )
        scores = q @ k.mT * (module.scale or q.shape[-1] ** -0.5)
        if visible is None:
            scores += torch.full_like(scores, -torch.inf).triu(1)
        stack, _, layer, branch = name.split(".")
        expected["cross" if branch == "encoder_attn" else stack, int(layer) + 1] = scores.softmax(-1)

rows = parquet.read_table(attended / "attention.parquet", filters=[("id", "=", 0)]).to_pylist()
assert len(rows) == sum(int((weights > 0).sum()) for weights in expected.values())
for row in rows:
    assert abs(expected[row["kind"], row["layer"]][row["head"] - 1, row["query"], row["key"]] - row["weight"]) < 1e-4, (
        row
    )
first_query = [
    row["key_token"] for row in rows if (row["kind"], row["layer"], row["head"], row["query"]) == ("cross", 1, 1, 0)
]
assert "".join(first_query) == f" {pair['source']}</s>", first_query
