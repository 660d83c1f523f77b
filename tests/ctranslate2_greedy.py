"""Translates a file greedily with an exported model, as its model card says to. The arguments are the folder and the file."""

import sys
from pathlib import Path

import ctranslate2
from tokenizers import Tokenizer

folder, text = sys.argv[1:]
tokenizer, translator = Tokenizer.from_file(f"{folder}/tokenizer.json"), ctranslate2.Translator(folder)
for line in Path(text).read_text().splitlines():
    tokens = tokenizer.encode(line).tokens
    [found] = translator.translate_batch([tokens], beam_size=1, max_decoding_length=len(tokens) + 50)
    print(tokenizer.decode([tokenizer.token_to_id(token) for token in found.hypotheses[0]]))
