"""What OVER, AMONG, a tenant's fence and the counting of tests cost. Each result is compared with plain SQL's."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.engine import exported
from benchmarks.lab import Database, Lab, Run
from benchmarks.rows import Row, speed, tell_costs
from benchmarks.workload import Workload, detect_writes, transactions
from cepdb.errors import CepdbError

_RETURNED = "SELECT ended_at, round((attrs -> 'v')::numeric, 6) FROM cepdb.composite_events"
_BY_WINDOW = """
    SELECT at, (SELECT round({}(v), 6) FROM feed q
                WHERE q.id = p.id AND q.at BETWEEN p.at - interval '{} s' AND p.at - interval '{} s')
    FROM feed p WHERE v > 99"""

_ENTER = "EVENT ENTER(PING p, ZONE z) PER id"
_OCCUPANCY = f"{_ENTER} AMONG (PING q PER id WITHIN 1 min IF INSIDE(q, z)) RETURN COUNT(q) AS v"
_FOLLOWED = """
    CREATE TABLE report AS SELECT *, lag(geom) OVER w AS before, coalesce(lead(at) OVER w, 'infinity') AS until
    FROM feed WINDOW w AS (PARTITION BY id ORDER BY at);
    SET jit = off"""
_STAYS = """
    CREATE INDEX ON zone USING gist (geom);
    CREATE TABLE inside AS SELECT name, at, until, ST_Covers(zone.geom, before) IS NOT TRUE AS enters
    FROM report JOIN zone ON ST_Covers(zone.geom, report.geom)"""
_BY_POSTGIS_OCCUPANCY = """
    SELECT p.at, round(count(*), 6) FROM inside p JOIN inside q USING (name)
    WHERE p.enters AND q.at BETWEEN p.at - interval '1 min' AND p.at AND q.until > p.at GROUP BY name, p.at"""

_NEIGHBOURS = """
    EVENT (PING p) AMONG (PING q PER id WITHIN 60 s IF q.id != p.id AND NEAR(q, p, 200 m))
    WHERE COUNT(q) > 0 RETURN COUNT(q) AS v"""
_BY_POSTGIS_NEIGHBOURS = """
    SELECT p.at, round(count(*), 6) FROM report p JOIN report q
      ON q.geom && ST_Expand(p.geom, 0.003, 0.002) AND q.id <> p.id AND q.at <= p.at AND q.until > p.at
    WHERE ST_Distance(p.geom::geography, q.geom::geography) <= 200 GROUP BY p.id, p.at"""

_TENANTS_FENCE = "EVENT ENTER(PING p, ZONE z) PER tenant, id WHERE z.tenant = p.tenant"
_PORTS = """
    SELECT cepdb.define_zone('port ' || t, ST_MakeEnvelope(west, 52, west + 0.1, 52.1, 4326),
                             jsonb_build_object('tenant', t))
    FROM generate_series(0, 299) t,
         LATERAL (SELECT CASE WHEN t < {sharing} THEN 4 ELSE 10 + t / 5.0 END) drawn (west)"""
_VANS = """
    CREATE TABLE source (tenant int, id int, at timestamptz, geom geometry(Point, 4326));
    CREATE TABLE feed AS
    SELECT 0, id, timestamptz '2024-01-01Z' + (10 * step + id / 100.0) * interval '1 s' AS at,
           ST_Point(CASE WHEN mod(step + id, 20) < 10 THEN 4.05 ELSE 4.2 END, 52.05, 4326)
    FROM generate_series(1, 1000) id, generate_series(1, 100 * :scale) step ORDER BY at"""


def sliding_windows(lab: Lab) -> Iterator[Row]:
    workload = Workload.read("readings")
    with workload.prepared(lab) as prepared:

        def run(value: str, function: str, oldest: int, newest: int = 0) -> Run:
            rule = workload.rule.replace("PREV(p).v", value)
            expected = _BY_WINDOW.format(function, oldest, newest)
            return _checked(
                lab, replace(workload, rule=rule), prepared, "CREATE INDEX ON feed (id, at); ANALYZE feed", expected
            )

        for name in ("AVG", "MAX"):
            sides = (partial(run, f"{name}(p.v) OVER {n} EVENTS", name, 10 * (n - 1)) for n in (1000, 10))
            long, short = lab.interleave(*sides, same_matches=False)
            yield speed(f"`{name}(p.v) OVER 1000 EVENTS`, against a window of 10", long, short, 0.8)
        by_time = partial(run, "AVG(p.v) OVER 1 h", "avg", 3600)
        hour, previous = lab.interleave(by_time, partial(run, "PREV(p).v", "max", 10, 10), same_matches=False)
    yield speed("A rule with `OVER 1 h`, against the same with PREV", hour, previous, 0.5)


def occupancy(lab: Lab) -> Iterator[Row]:
    workload = Workload.read("geofence")
    with workload.prepared(lab) as prepared:
        sides = (
            partial(_checked, lab, replace(workload, rule=rule), prepared, f"{_FOLLOWED}; {_STAYS}", expected)
            for rule, expected in [
                (_OCCUPANCY, _BY_POSTGIS_OCCUPANCY),
                (_ENTER, "SELECT at, NULL::numeric FROM inside WHERE enters"),
            ]
        )
        counting, alone = lab.interleave(*sides, same_matches=False)
    yield speed("Occupancy at each ENTER on `geofence`, against ENTER alone", counting, alone, 0.5)


def neighbours(lab: Lab) -> Iterator[Row]:
    usual = replace(Workload.read("proximity"), rule=_NEIGHBOURS)
    changes = {"2000) id": "20000) id", "10 + 2 * random()": "10 + 20 * random()", "id / 200.0": "id / 2000.0"}
    wide = usual
    for old, new in changes.items():
        wide = replace(wide, setup=wide.setup.replace(old, new))

    def run(workload: Workload, length: float) -> Run:
        with workload.prepared(lab, length) as prepared:
            indexed = f"{_FOLLOWED}; CREATE INDEX ON report USING gist (geom); ANALYZE report"
            return _checked(lab, workload, prepared, indexed, _BY_POSTGIS_NEIGHBOURS)

    large, small = lab.interleave(partial(run, wide, 0.05), partial(run, usual, 0.5), same_matches=False)
    yield speed("Neighbours within 200 m, with ten times the fleet and the area, against the usual", large, small, 0.7)


def tenants(lab: Lab) -> Iterator[Row]:
    def run(sharing: int) -> Run:
        watch = f"{_PORTS.format(sharing=sharing)}; SELECT cepdb.watch('source', 'PING', time_column => 'at')"
        workload = Workload(_TENANTS_FENCE, watch, _VANS, [])
        with workload.prepared(lab) as prepared:
            result = workload.end_to_end(lab, prepared)
        tell_costs(f"{sharing} in the port", result)
        return result

    shared, alone = lab.interleave(partial(run, 300), partial(run, 1))
    yield speed("A tenant's fence where 300 tenants drew the same port, against alone there", shared, alone, 0.5)


def counting_tests(lab: Lab) -> Iterator[Row]:
    """Only the engine, where nothing else hides what counting costs."""
    workload = Workload.read("proximity")
    with workload.prepared(lab) as database, exported(database) as feed:
        for name, rule in [
            ("`proximity`", workload.rule),
            ("A test of PREV", "EVENT (PING p) PER id WHERE LON(p) - LON(PREV(p)) > 0.00099"),
        ]:
            sides = (partial(feed.run, lab, rule, script=script) for script in ("feeding.py", "uncounted.py"))
            counted, uncounted = lab.interleave(*sides)
            yield speed(
                f"{name} in the engine alone, counting its tests, against not counting", counted, uncounted, 0.95
            )


def _checked(lab: Lab, workload: Workload, prepared: Database, setup: str, expected: str) -> Run:
    with lab.database(prepared) as database:
        workload.define(database)
        result = detect_writes(database, transactions(database), compared=_RETURNED)
        database.execute(setup)
        if result.matches != (theirs := database.checksum(expected)):
            raise CepdbError(f"the {result.matches[0]} matches of {workload.rule} are not SQL's {theirs[0]}")
    tell_costs(" ".join(workload.rule.split()), result)
    return result
