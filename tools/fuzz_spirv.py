"""Fuzzes the SPIR-V reader: whatever it is given, it returns a description or raises InvalidModuleError.

    python tools/fuzz_spirv.py --rounds 100000 --seed 1 [MODULE.spv ...]
    python tools/fuzz_spirv.py --atheris [MODULE.spv ...] [-max_total_time=600 and other libFuzzer flags]

The first is repeatable, and the test suite runs a short one. The second is guided by coverage, and needs
`pip install atheris`. Both start from the project's modules unless given others, and save an input that
fails. Keep each finding as a test in tests/spirv.
"""

import argparse
import contextlib
import importlib
import random
import sys
import tempfile
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

from l0py import spirv
from l0py._errors import ArgumentError, InvalidModuleError

ROOT = Path(__file__).resolve().parent.parent
EDGES = (0, 1, 2, 3, 4, 7, 8, 16, 32, 64, 255, 0xFFFF, 0x10000, 0x7FFFFFFF, 0xFFFFFFFF)
# The instructions of a module's declarations, which the reader checks most closely.
DECLARATIONS = (*range(5, 58), 59, 71, 73, 74, 248, 253, 331, 4417, 6090, 6091, 6119)


def own_modules() -> list[Path]:
    return sorted([*ROOT.glob("spirv/*.spv"), *ROOT.glob("tests/kernels/*.spv")])


def check(code: bytes) -> bool:
    """Put one input through everything that reads a module. Return whether it was accepted."""
    from l0py.spirv._values import pack_argument

    try:
        info = spirv.reflect(code)
    except InvalidModuleError:
        return False
    for kernel in info.kernels.values():
        str(kernel)
        for parameter in kernel.parameters:
            if parameter.kind in ("scalar", "vector", "struct"):
                for value in (1, (1, 1), bytes(parameter.size)):
                    with contextlib.suppress(ArgumentError):
                        assert len(pack_argument(parameter, value, lambda _: None)) == parameter.size
    spirv.specialize(code, constants={name: each.default for name, each in info.named_constants.items()})
    rewritten = spirv.specialize(code, constants=dict.fromkeys(info.constants, 1), sub_group_size=16)
    after = spirv.reflect(rewritten)
    assert after.kernels.keys() == info.kernels.keys()
    assert all(kernel.required_sub_group_size for kernel in after.kernels.values())
    assert all(constant.default == 1 for constant in after.constants.values())
    return True


def mutate(code: bytes, rng: random.Random) -> bytes:
    """Change a few instructions.

    Their word counts stay right, or the reader would refuse most inputs early.
    """
    words = array("I", code[: len(code) // 4 * 4]).tolist()
    instructions, at = [], 5
    while at < len(words) and words[at] >> 16:
        instructions.append(words[at : at + (words[at] >> 16)])
        at += words[at] >> 16
    for _ in range(rng.choice((1, 1, 2, 4))):
        if not instructions:
            return code
        # Pick an opcode first, so that rare instructions aren't crowded out by common ones.
        opcodes = [each[0] & 0xFFFF for each in instructions]
        opcode = rng.choice(sorted({*opcodes} & {*DECLARATIONS}) * 3 + sorted({*opcodes}))
        index = rng.choice([place for place, each in enumerate(opcodes) if each == opcode])
        chosen = instructions[index]
        word = rng.choice((rng.choice(EDGES), rng.randrange(words[3] + 2), rng.choice(chosen)))
        match rng.randrange(10):
            case 0:
                del instructions[index]
            case 1:
                instructions.insert(rng.randrange(len(instructions)), chosen.copy())
            case 2:
                instructions.insert(rng.randrange(len(instructions)), instructions.pop(index))
            case 3:
                chosen[0] = rng.choice(DECLARATIONS)
            case 4:
                del chosen[rng.randint(1, len(chosen)) :]
            case 5:
                chosen.append(word)
            case _:
                chosen[rng.randrange(min(1, len(chosen) - 1), len(chosen))] = word
    del words[5:]
    for first, *operands in instructions:
        words += [(len(operands) + 1 & 0xFFFF) << 16 | first & 0xFFFF, *operands]
    if rng.random() < 0.1:
        words[rng.randrange(len(words))] ^= 1 << rng.randrange(32)
    return array("I", words).tobytes()


def mutants(modules: Sequence[bytes], rounds: int, seed: int) -> Iterator[bytes]:
    rng = random.Random(seed)
    return (mutate(rng.choice(modules), rng) for _ in range(rounds))


def run_atheris(modules: Sequence[bytes], flags: list[str]) -> None:
    atheris = importlib.import_module("atheris")
    with atheris.instrument_imports(include=["l0py"]):
        for name in ("_reflect", "_rewrite", "_values"):
            importlib.import_module(f"l0py.spirv.{name}")

    def mutator(data: bytes, max_size: int, seed: int) -> bytes:
        mutant: bytes = mutate(data, random.Random(seed)) if seed % 4 else atheris.Mutate(data, max_size)
        return mutant[:max_size]

    with tempfile.TemporaryDirectory() as corpus:
        for number, module in enumerate(modules):
            Path(corpus, str(number)).write_bytes(module)
        atheris.Setup([sys.argv[0], corpus, "-timeout=10", *flags], check, custom_mutator=mutator)
        atheris.Fuzz()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("modules", nargs="*", type=Path)
    parser.add_argument("--atheris", action="store_true")
    parser.add_argument("--rounds", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    options, flags = parser.parse_known_args()
    modules = [path.read_bytes() for path in options.modules or own_modules()]
    if options.atheris:
        return run_atheris(modules, flags)
    if flags:
        parser.error(f"{' '.join(flags)} needs --atheris")
    accepted = 0
    for number, mutant in enumerate(mutants(modules, options.rounds, options.seed)):
        try:
            accepted += check(mutant)
        except Exception as error:
            path = Path(f"crash-{options.seed}-{number}.spv")
            path.write_bytes(mutant)
            error.add_note(f"The input is in {path}.")
            raise
    print(f"{accepted} accepted, {options.rounds - accepted} refused")


if __name__ == "__main__":
    main()
