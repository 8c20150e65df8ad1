"""What row patterns cost. The comparison with Flink SQL is in libraries.py."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.episodes import late_and_in_order
from benchmarks.lab import Lab, Run
from benchmarks.rows import Row, Target, speed, tell_costs
from benchmarks.workload import RETURNED, ROWS_A_TRANSACTION, Workload, detect_writes, transactions
from cepdb.errors import CepdbError

_FAILING = "EVENT (ROW r) PER id PATTERN ({}) DEFINE a AS r.v = 'a', b AS r.v = 'b' RETURN COUNT(r) AS rows"
_ROWS = """
    INSERT INTO cepdb.events (type, occurred_at, attrs)
    SELECT 'ROW', timestamptz '2024-01-01Z' + n * interval '1 ms', jsonb_build_object('id', 1, 'v', '{}')
    FROM generate_series({}, {}) n"""
_MOVES = """
    SELECT id, string_agg(CASE sign(move) WHEN -1 THEN 'd' WHEN 1 THEN 'u' ELSE 'f' END, '' ORDER BY at) AS moves
    FROM (SELECT id, at, price - lag(price) OVER (PARTITION BY id ORDER BY at) AS move FROM feed) tick GROUP BY id"""
_BY_REGEXP = (
    f"SELECT id, length(found[1]) FROM ({_MOVES}) symbol, regexp_matches(moves, '.d{{1,5}}u{{1,5}}[df]', 'g') found"
)
_LENGTHS = "SELECT attrs ->> 'id', cardinality(event_ids) FROM cepdb.composite_events"


def failing_attempts(lab: Lab) -> Iterator[Row]:
    def run(pattern: str, rows: int) -> Run:
        """One attempt takes all the rows, and then fails. Only the two after that match."""
        starts = range(0, rows, ROWS_A_TRANSACTION)
        statements = [_ROWS.format("a", start, min(start + ROWS_A_TRANSACTION, rows) - 1) for start in starts]
        statements += [_ROWS.format(letter, n, n) for n, letter in enumerate("cab", rows)]
        with lab.database() as database:
            database.define_rule(_FAILING.format(pattern))
            result = detect_writes(database, statements, compared="SELECT attrs FROM cepdb.composite_events")
        if result.matches[0] != 1:
            raise CepdbError(f"{pattern} has {result.matches[0]} matches, and should have one")
        tell_costs(f"{pattern} on {rows:,} rows", result)
        return result

    rows = lab.scaled(100_000)
    for pattern in ("a+ b", "(a+)+ b"):
        long, usual = lab.interleave(partial(run, pattern, 10 * rows), partial(run, pattern, rows))
        measure = f"`{pattern}` that fails on ten times the rows, against the usual"
        yield Row(measure, "s", long.seconds, usual.seconds, Target("≤", 12))


def bounded_patterns(lab: Lab) -> Iterator[Row]:
    ticks = Workload.read("ticks")
    workload = replace(ticks, rule=ticks.rule.replace("+", "{1,5}"))

    def run(length: float) -> Run:
        with workload.prepared(lab, length) as database:
            workload.define(database)
            result = detect_writes(database, transactions(database), compared=_LENGTHS)
            if result.matches != (expected := database.checksum(_BY_REGEXP)):
                raise CepdbError(f"cepdb's {result.matches[0]} matches are not a regular expression's {expected[0]}")
            return result

    long, usual = lab.interleave(lambda: run(2), lambda: run(0.2), same_matches=False)
    measure = "A bounded pattern on ten times the feed, against the usual: memory"
    yield Row(measure, "MB", long.megabytes, usual.megabytes, Target("≤", 1.1))


def late_ticks(lab: Lab) -> Iterator[Row]:
    delayed, in_order = late_and_in_order(lab, Workload.read("ticks"), "1 min", RETURNED)
    yield speed("`ticks` with 1% of them up to a minute late, against in order", delayed, in_order, at_least=0.4)
