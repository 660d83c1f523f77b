"""Reads the kernels' disassembly for an H100, and checks that their loads are 16 bytes wide and overlap.

A thread waits for a load only when it first uses the result. So a kernel that is bound by memory must start several
loads before it uses any. This needs `cuobjdump` and `nvdisasm` on the PATH, and no GPU.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from pathlib import Path

# How many 16-byte loads each kernel that moves a large share of an update's bytes must have in flight.
LEAST_IN_FLIGHT = {
    "activate_backward": 4,
    "adam": 4,
    "add_bias": 4,
    "add_dropped": 4,
    "add_norm": 4,
    "add_norm_backward": 4,
    "attention": 4,
    "attention_backward_keys": 4,
    "attention_backward_queries": 4,
    "cross_entropy_backward": 4,
    "flash_attention_64": 4,
    "flash_attention_backward_64": 4,
    "layer_norm": 2,
    "layer_norm_backward": 4,
}
INSTRUCTION = re.compile(r"^\s*/\*[0-9a-f]+\*/\s+(?:@!?U?P\w+ )?([\w.]+)(.*);")
REGISTER = re.compile(r"\bR(\d+)")
# After these, it is not known which instruction comes next.
JUMPS = ("BRA", "BRX", "CALL", "RET")


def instructions_by_kernel(disassembly: str) -> dict[str, list[tuple[str, str]]]:
    """Returns the opcode and the operands of each instruction."""
    kernels: dict[str, list[tuple[str, str]]] = {}
    for section in disassembly.split("Function : ")[1:]:
        name, *lines = section.splitlines()
        matches = [INSTRUCTION.match(line) for line in lines]
        kernels[name.strip()] = [(match[1], match[2]) for match in matches if match]
    return kernels


def is_wide_load(opcode: str) -> bool:
    return opcode.startswith("LDG") and ".128" in opcode


def most_in_flight(instructions: list[tuple[str, str]]) -> int:
    """Returns the longest run of 16-byte loads with no jump, and no use of any of their results, between them."""
    most = 0
    loads = 0
    awaited: set[int] = set()
    for opcode, operands in instructions:
        registers = [int(number) for number in REGISTER.findall(operands)]
        if opcode.startswith(JUMPS) or awaited.intersection(registers):
            loads = 0
            awaited.clear()
        if is_wide_load(opcode):
            loads += 1
            awaited.update(range(registers[0], registers[0] + 4))
            most = max(most, loads)
    return most


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", type=Path, help="the bf16.fatbin that a CUDA build leaves in its OUT_DIR")
    command = ["cuobjdump", "-sass", "-arch", "sm_90", str(parser.parse_args().kernels)]
    kernels = instructions_by_kernel(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)

    print(f"{'kernel':28}{'16-byte loads':>15}{'in flight':>11}{'narrower loads':>16}")
    failed = []
    for name, least in LEAST_IN_FLIGHT.items():
        loads = [opcode for opcode, _ in kernels[name] if opcode.startswith("LDG")]
        wide = sum(map(is_wide_load, loads))
        in_flight = most_in_flight(kernels[name])
        print(f"{name:28}{wide:15}{in_flight:11}{len(loads) - wide:16}")
        if in_flight < least:
            failed.append(name)
    if failed:
        sys.exit(f"too few loads are in flight in {', '.join(failed)}")


if __name__ == "__main__":
    main()
