"""The checks that `gpu_check.py` runs, and what runs them. `parts.py` lists them all."""
