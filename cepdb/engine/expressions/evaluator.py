"""Stored expressions, compiled once into closures over a binding. Users' text never becomes Python source."""

from collections.abc import Callable, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

from cepdb.cdl.expression import AGGREGATES
from cepdb.cdl.vocabulary import FUNCTIONS, TESTS, canonical_name
from cepdb.engine.expressions import closures, functions
from cepdb.engine.expressions.aggregates import Aggregate, aggregates_in, percentile
from cepdb.engine.expressions.attributes import is_plain_attribute, limit_on_attribute, reader
from cepdb.engine.expressions.closures import Value as Value
from cepdb.engine.expressions.counts import Counts
from cepdb.engine.expressions.paths import aggregates_of_places
from cepdb.engine.expressions.zones import Distance, Radius, Stored, Zones, ZonesOf
from cepdb.engine.model.moment import Moment
from cepdb.engine.model.tokens import CROSSING, NOTHING, Binding, Token, members
from cepdb.engine.model.values import duration, find, metres, time_in, truth
from cepdb.engine.model.versions import View
from cepdb.engine.model.windows import shows
from cepdb.net.canonical import is_event, renumbered, slots_in, walk
from cepdb.net.model import digest, spelling
from cepdb.net.specs import Expression


class Evaluator:
    def __init__(self, zones: Zones, moment: Moment, timezone: str, view: View, counts: Counts | None = None) -> None:
        self.counts = Counts() if counts is None else counts
        self.zones = zones
        self.moment = moment
        self.view = view
        self.space = zones.space
        self.time = time_in(timezone)
        self.zones_of: Callable[[str, Distance], ZonesOf] | None = None
        """If its bindings are only the event that has just come, a quicker way to the zones that it is related to."""
        self._any_zone = Token(0, 0, 0, {}, None)
        """It carries the zone that an EXISTS is trying."""

    def stored(self) -> Stored:
        """As of when the present moment sees zones."""
        return self.view.stored(self.moment.event.id, self.moment.event.batch)

    def on_failure(self, tests: Sequence[Expression], tell: Callable[[Expression, Binding], None]) -> Value:
        """For a trace: a closure that tells of the first test that a binding fails."""
        compiled = cache(lambda: [(test, self.condition(test)) for test in tests])

        def tell_of_failure(binding: Binding) -> None:
            if failed := next((test for test, run in compiled() if run(binding) is not True), None):
                tell(failed, binding)

        return tell_of_failure

    def test(self, tests: Sequence[Expression]) -> Value | None:
        """One closure for a list of tests, or None if there are none."""
        return self.counted(*in_order_of_cost(tests)) if tests else None

    def counted(self, *tests: Expression) -> Value:
        """Each is tried on what those before it let through."""
        return closures.all_of([(self.condition(test), self.counts.of("test", test).each) for test in tests])

    def uncounted(self, tests: Sequence[Expression]) -> Value | None:
        """For a first look at what another closure will count."""
        return closures.connective(list(map(self.condition, in_order_of_cost(tests))), False) if tests else None

    def length(self, expr: Expression) -> Value:
        """In microseconds, or None if it is no number."""
        return self.counted_length(expr, closures.strict(duration, [self.value(expr)]))

    def counted_length(self, expr: Expression, length: Value) -> Value:
        return length if expr[0] == "const" else closures.counting_nulls(length, self.counts.of("length", expr).each)

    def condition(self, expr: Expression) -> Value:
        """True, False or None."""
        value = self.value(expr)
        return value if expr[0] in TESTS else lambda binding: truth(value(binding))

    def value(self, expr: Expression) -> Value:
        op, value, *args = expr
        if op in ("NEAR", "FAR", "DISTANCE", "SPEED", "BEARING", "CPA", "TCPA", "ETA", "ALONG", "PROJECT"):
            self.space.warm_up()
        if op == "var":
            return lambda binding: binding[value].geom
        if is_event(expr):
            event = self.event(expr)
            return lambda binding: event(binding).geom
        if op in AGGREGATES:
            return self._over_group(*self.folding(expr))
        match op:
            case "const":
                return lambda binding: value
            case "zone" | "any":
                carrier = self.event(expr)
                return lambda binding: (zone := carrier(binding).zone) and zone.geom
            case "attr":
                return self._attribute(args[0], value)
            case "over" | "among":
                return self._from_context(args[0], digest(value), None)
            case "pair":
                first, second = map(self.value, args)
                return lambda binding: [first(binding), second(binding)]
            case "in window":
                return closures.strict(lambda event: shows(value, self.time.zone, event.time), [self.event(args[0])])
            case "LOOKUP":
                return closures.counting_nulls(self._row(*args), self.counts.of("lookup", expr).each)
            case "EXISTS":
                return self._exists(value, *args)
            case "and" | "or":
                return closures.connective(list(map(self.condition, args)), decisive=op == "or")
            case "not":
                operand = self.condition(args[0])
                return lambda binding: None if (result := operand(binding)) is None else not result
            case "is null":
                operand = self.of_one(args[0])
                return lambda binding: operand(binding) is None
            case "case":
                cases = zip(map(self.condition, args[:-1:2]), map(self.value, args[1::2]), strict=True)
                return closures.choice(list(cases), self.value(args[-1]))
            case "=" | "!=" | "<" | "<=" | "in":
                return self._comparison(op, args)
        return self._call(op, args)

    def event(self, expr: Expression) -> Callable[[Binding], Token]:
        """The token that an expression stands for, or that carries its zone. NOTHING if there is none."""
        if expr[0] == "any":
            return lambda binding: self._any_zone
        if expr[0] == "CROSSING":
            return self._from_context(expr[2], CROSSING, NOTHING)
        if expr[0] != "PREV":
            return itemgetter(expr[1])
        if expr[1]:
            return self._from_context(expr[2], digest(expr[1]), NOTHING)
        later = self.event(expr[2])
        return lambda binding: later(binding).previous or NOTHING

    def of_one(self, expr: Expression) -> Value:
        """A value, but for an event its token, or None."""
        if not is_event(expr):
            return self.value(expr)
        event = self.event(expr)
        return lambda binding: None if (token := event(binding)) is NOTHING else token

    def folding(self, expr: Expression) -> tuple[Aggregate, Expression]:
        """For a value that `is_gathered`: its aggregate, and what that takes from each event."""
        op, _, taken, *others = expr
        if op == "PERCENTILE":
            return percentile(others[0][1]), taken
        aggregates = aggregates_in(self.time) | aggregates_of_places(self.space)  # type: ignore[arg-type]
        if others:
            return aggregates[op], ["pair", None, taken, *others]
        return aggregates[op], taken[2] if op in ("LENGTH", "CENTROID") else taken

    def fold(self, expr: Expression) -> tuple[Aggregate, Value]:
        """The same, with that value compiled."""
        aggregate, taken = self.folding(expr)
        return aggregate, (self.of_one if expr[0] == "COUNT" else self.value)(taken)

    def distance(self, given: Any) -> Distance:
        """A number as it is, and an expression as a function of the one zone that it names."""
        if type(given) is not list:
            return given  # type: ignore[no-any-return]
        value = self.value(of_zone := _of_slot_0(given))
        return Radius(spelling(of_zone), lambda zone: metres(value([Token(0, 0, 0, {}, None, zone=zone)])))

    def _call(self, op: str, args: list[Expression]) -> Value:
        kinds = FUNCTIONS[op].kinds if op in FUNCTIONS else ()
        if kinds[:1] == ("event or value",) and is_event(args[0]):
            args = [["TIME", None, args[0]], *args[1:]]
        of_event = self.event if op == "ZONE_ID" else self.of_one
        are_events = [op == "ZONE_ID" or kinds[k : k + 1] == ("event",) for k in range(len(args))]
        operands: list[Value] = [of_event(arg) if are_events[k] else self.value(arg) for k, arg in enumerate(args)]
        match op, args[-1]:
            case "COLLECT", _:
                return lambda binding: self.space.collect([operand(binding) for operand in operands])
            case "ZONE", _:
                return lambda binding: self.zones.named(operands[0](binding), self.stored())
            case "NEAR" | "FAR", ["const", limit] if type(limit) in closures.NUMBERS and abs(limit) < 1e18:
                return closures.near(self.space.near, operands[0], operands[1], limit, op == "NEAR")
        if lenient := functions.lenient(self.time).get(op):  # type: ignore[arg-type]
            return lambda binding: lenient([operand(binding) for operand in operands])
        return closures.strict(functions.strict(self.space, self.time)[op], operands)  # type: ignore[arg-type]

    def _comparison(self, op: str, args: list[Expression]) -> Value:
        if op in ("=", "!=") and all(map(is_plain_attribute, args)):
            return closures.attributes_equal(op == "=", args[0], args[1], self.time)
        if op in ("<", "<=") and (limited := limit_on_attribute(args)):
            return closures.attribute_ordered(op, limited, self.time)
        operands, constants = list(map(self.value, args)), args[1:]
        if any(arg[0] == "TYPE" for arg in args):  # Types are alike in any case, as they are in a pattern.
            operands, constants = [closures.strict(_as_type, [operand]) for operand in operands], [args[0]]
        if op == "in":
            return closures.membership(operands[0], constants, operands[1:], self.time)
        return closures.comparison(op, operands[0], operands[1], self.time, all(arg[0] == "attr" for arg in args))

    def _attribute(self, owner: Expression, path: list[str]) -> Value:
        slot, name = owner[1], path[0]
        if owner[0] == "var" and len(path) == 1:
            return lambda binding: binding[slot].attrs.get(name)
        if owner[0] in ("zone", "any"):
            carrier = self.event(owner)
            return lambda binding: (zone := carrier(binding).zone) and zone.attribute(path)
        if is_event(owner):
            read, event = reader(path), self.event(owner)
            return lambda binding: read(event(binding))
        if path[1:]:
            return closures.strict(lambda whole: find(whole, path[-1]), [self._attribute(owner, path[:-1])])
        if owner[0] == "LOOKUP":
            return closures.strict(itemgetter(self.zones.lookups[owner[2][1]].position(name)), [self.value(owner)])
        return closures.strict(lambda whole: find(whole, name), [self.value(owner)])

    def _from_context(self, owner: Expression, name: str, missing: Any) -> Value:
        event = self.event(owner)
        return lambda binding: context.get(name, missing) if (context := event(binding).context) else missing

    def _row(self, name: Expression, key: Expression) -> Value:
        row, stored = self.zones.lookups[name[1]].row, self.view.stored
        value, event = self.value(key), self._named_by(key)
        return lambda binding: row(value(binding), *stored((token := event(binding)).id, token.batch))

    def _exists(self, relation: str, test: Expression, shape: Expression, distance: Expression | None = None) -> Value:
        """The zones that have a relation to a shape are the only ones that can pass the test."""
        passes, geom, event, tried = self.condition(test), self.value(shape), self._named_by(shape), self._any_zone
        of_event = self.value(distance) if distance and slots_in(distance) else None
        reach, prepared = None, None
        if distance and not of_event:
            reach = self.distance(metres(distance[1]) if distance[0] == "const" else distance)
        if self.zones_of and shape[0] == "var" and (reach or not distance):
            prepared = self.zones_of(relation, reach)

        def exists(binding: Binding) -> bool:
            token, limit = event(binding), metres(of_event(binding)) if of_event else reach
            if (place := geom(binding)) is None or (distance and limit is None):
                return False
            if prepared:
                zones = prepared(token)
            else:
                stored = self.view.stored(token.id, token.batch)
                zones = self.zones.related(relation, limit, [place], [stored]).of_one()
            return any(passes(binding) is True for tried.zone in zones)

        return exists

    def _named_by(self, expr: Expression) -> Callable[[Binding], Token]:
        """The event as of whose storing an expression sees zones and lookups."""
        return self.event(next(node for node in walk(expr) if is_event(node) and node[0] not in ("PREV", "CROSSING")))

    def _over_group(self, aggregate: Aggregate, expr: Expression) -> Value:
        (slot,) = slots_in(expr)
        if expr[0] == "var":
            return lambda binding: len(members(binding[slot]))
        read = self.of_one(renumbered(expr, {slot: 0}))
        return lambda binding: aggregate.over([read([event]) for event in members(binding[slot])])


def in_order_of_cost(tests: Sequence[Expression]) -> list[Expression]:
    """Those that a sieve can try on columns go first, so that it counts them as the closures would."""

    def cost(test: Expression) -> tuple[bool, bool, bool, int]:
        ops = [node[0] for node in walk(test)]
        has_zone = "zone" in ops
        return "among" in ops, has_zone, has_zone and "var" in ops, sum(map(str.isupper, ops))

    return sorted(tests, key=cost)


def _of_slot_0(expr: Expression) -> Expression:
    return ["zone", 0] if expr[0] in ("zone", "any") else [*expr[:2], *map(_of_slot_0, expr[2:])]


def _as_type(value: Any) -> Any:
    return canonical_name(value) if type(value) is str else value
