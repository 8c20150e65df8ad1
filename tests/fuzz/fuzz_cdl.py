"""Fuzz the CDL compiler: only `CdlError` may come out. It is not part of the test suite.

pip install atheris
python -m tests.fuzz.fuzz_cdl -max_total_time=120
"""

import random
import re
import sys

import atheris

with atheris.instrument_imports(include=["cepdb"]):
    from cepdb.cdl import CdlError, compile_file, needs
    from cepdb.explanation import explain
    from tests.pages import PAGES, ROOT, blocks
    from tests.reference.generate import EVERY_FEATURE, random_rules

MISTAKES = (ROOT / "tests/cdl/mistakes.txt").read_text(encoding="utf-8").replace("▸", "")
TEXTS = [MISTAKES, *(file.read_text(encoding="utf-8") for file in (ROOT / "tests/cdl/passes").glob("*.txt"))]
SEEDS = [seed for text in TEXTS for seed in re.findall(r"^EVENT [^⇒\n]*", text, re.MULTILINE)]
SEEDS += [example for page in PAGES for example in blocks(page.read_text(encoding="utf-8"), "cdl")]
SEEDS += [random_rules(seed, feature) for feature in EVERY_FEATURE for seed in range(20)]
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
        needs(rule)
    for explanation in explain(rules):
        explanation.text()


if __name__ == "__main__":
    atheris.Setup(sys.argv, compile_and_explain, custom_mutator=mutate)
    atheris.Fuzz()
