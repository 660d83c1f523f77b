"""Holds a folder of events, as TensorBoard reads it, against a training's metrics.parquet."""

import sys

import numpy
import pyarrow.parquet as parquet
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

events, rows = EventAccumulator(sys.argv[1]).Reload(), parquet.read_table(sys.argv[2]).to_pylist()
columns = {f"train/{name}": name for name in ("loss", "nll", "grad_norm", "learning_rate")}
columns["dev/perplexity"] = "dev_perplexity"
assert set(events.Tags()["scalars"]) == set(columns)
for tag, column in columns.items():
    expected = [(row["update"], numpy.float32(row[column])) for row in rows if row[column] is not None]
    assert [(event.step, event.value) for event in events.Scalars(tag)] == expected, tag
