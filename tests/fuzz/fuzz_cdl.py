"""Fuzz the CDL compiler: only `CdlError` may come out. It is not part of the test suite.

pip install atheris
python tests/fuzz/fuzz_cdl.py -max_total_time=120
"""

import random
import re
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["cepdb"]):
    from cepdb.cdl import CdlError, compile_file, describe, growth, needs, show_rule

ROOT = Path(__file__).parents[2]
MISTAKES = (ROOT / "tests/cdl/mistakes.txt").read_text(encoding="utf-8").replace("▸", "")
TEXTS = [MISTAKES, *(file.read_text(encoding="utf-8") for file in (ROOT / "tests/cdl/passes").glob("*.txt"))]
SEEDS = [seed for text in TEXTS for seed in re.findall(r"^EVENT [^⇒\n]*", text, re.MULTILINE)]
SEEDS += re.findall(r"```cdl\n(.*?)```", (ROOT / "docs/language.md").read_text(encoding="utf-8"), re.DOTALL)
PIECE = re.compile(r"\s*(?:!?\(\w+ \w+\)|\w+\.\w+|\w+|&&|\|\||\S)")


def mutate(data, max_size, seed):
    """Mostly splice whole words, since few changes of single bytes get past the parser."""
    chance = random.Random(seed)
    if chance.random() < 0.2:
        return atheris.Mutate(data, max_size)
    pieces = PIECE.findall(data.decode(errors="replace") if chance.random() < 0.6 else chance.choice(SEEDS))
    donor = PIECE.findall(chance.choice(SEEDS))
    at, start = chance.randint(0, len(pieces)), chance.randrange(len(donor))
    pieces[at : at + chance.randint(0, 2)] = donor[start : start + chance.choice((0, 1, 1, 2, 4, 30))]
    return "".join(pieces).encode()[:max_size]


def compile_and_explain(data):
    try:
        rules = compile_file(data.decode(errors="surrogateescape"), "fuzz.cdl")
    except CdlError as error:
        assert error.line is not None
        str(error).encode()
        return
    for rule in rules:
        for explain in (show_rule, describe, growth, needs):
            explain(rule)


if __name__ == "__main__":
    atheris.Setup(sys.argv, compile_and_explain, custom_mutator=mutate)
    atheris.Fuzz()
