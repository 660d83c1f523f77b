"""Holds the schema, which is the first argument, against the pipeline files that follow and against some mistakes."""

import json
import sys
from pathlib import Path

import tomli
from jsonschema import Draft7Validator

schema = json.loads(Path(sys.argv[1]).read_text())
Draft7Validator.check_schema(schema)
validator = Draft7Validator(schema)
for path in sys.argv[2:]:
    validator.validate(tomli.loads(Path(path).read_text()))
validator.validate(tomli.loads("average = false\ncorpus.clean.max_words = false\ncorpus.train.a.format = 'csv'"))
for mistake in [
    "train.dropuot = 0.1",
    "train.model.layers = 'six'",
    "corpus.train.a.format = 'doc'",
    "other = { stage = 'decode', length_penalty = 'long' }",
    "variants.a.decode.bean = 1",
    "pipeline.extend = 'demo'",
]:
    assert not validator.is_valid(tomli.loads(mistake)), mistake
