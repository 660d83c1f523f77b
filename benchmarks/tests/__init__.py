"""Tests of the GPU script that need no GPU and no binary: `python -m unittest discover -s benchmarks`."""
