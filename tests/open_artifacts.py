"""Opens a run's artifacts with pyarrow and tokenizers. The argument is the run's JSON."""

import json
import sys
from pathlib import Path

import pyarrow.parquet as parquet
from tokenizers import Tokenizer

COLUMNS = {
    "corpus/train": "id set source target file line",
    "corpus/dev": "id set source target file line",
    "corpus/test": "id set source target file line",
    "corpus/dropped": "id set source target file line reason",
    "batch/train": "id bucket source_ids target_ids",
    "batch/dev": "id bucket source_ids target_ids",
    "batch/dropped": "id reason",
    "train/metrics": "update loss nll learning_rate grad_norm dev_perplexity",
    "decode/translations": "id source hypothesis reference log_prob",
    "score/sentences": "id bleu chrf",
}

folders = {step["name"]: Path(step["path"]) for step in json.loads(sys.argv[1])["steps"]}
tables = {
    f"{name}/{path.stem}": parquet.read_table(path)
    for name, folder in folders.items()
    for path in folder.rglob("*.parquet")
}
for name, table in tables.items():
    assert set(COLUMNS[name].split()) <= set(table.column_names), name

tokenizer = Tokenizer.from_file(str(folders["bpe"] / "tokenizer.json"))
assert [tokenizer.id_to_token(i) for i in range(3)] == ["<pad>", "<s>", "</s>"]
for side in ("source", "target"):
    texts, ids = tables["corpus/train"][side].to_pylist(), tables["batch/train"][f"{side}_ids"].to_pylist()
    assert [encoding.ids for encoding in tokenizer.encode_batch(texts)] == ids
    assert tokenizer.decode_batch(ids) == texts
print(len(tables), "tables")
