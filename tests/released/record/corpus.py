"""The rules whose nets are recorded: the story's, the cookbook's, some conformance cases and some random ones."""

import json

from cepdb.cdl import compile_file
from tests.reference.generate import FEATURES, random_rules
from tests.released.folders import HOME
from tests.released.nets import net_of
from tests.released.record.rules import FIRST, LATER

_SEEDS = 12
_EVERY_NTH_CASE = {"core": 6, "policies": 6, "repetition": 6, "reports": 1}


def nets():
    return [
        {"name": name, "text": text, "timezone": timezone, "net": net_of(text, name, timezone)}
        for name, text, timezone in _rules()
    ]


def _rules():
    for name, text in [*FIRST.items(), *LATER.items()]:
        yield name, text, "UTC"
    yield "daytime", FIRST["daytime"], "America/New_York"
    for file, nth in _EVERY_NTH_CASE.items():
        lines = (HOME.parent / "cases" / f"{file}.jsonl").read_text("utf-8").splitlines()
        yield from ((case["name"], case["rule"], "UTC") for case in map(json.loads, lines[::nth]))
    files = [
        (path.read_text("utf-8"), path.name) for path in sorted(HOME.parent.parent.glob("examples/cookbook/*.cdl"))
    ]
    files += [(random_rules(seed, feature), "random.cdl") for feature in FEATURES for seed in range(_SEEDS)]
    for text, filename in files:
        yield from ((rule.name, rule.source, "UTC") for rule in compile_file(text, filename))
