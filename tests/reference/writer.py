"""The text of one random rule.

Its meaning comes from one random source and its spelling from another, so that it can be written in several ways.
"""

from dataclasses import dataclass, field

from tests.reference import formulas
from tests.reference.geometry import DIRECTIONS

WINDOWS = (
    "BETWEEN (00:00:04, 00:00:18)",
    "BETWEEN (23:59:55, 00:00:12)",
    "BETWEEN (1am, 01:00:15) TIMEZONE 'Europe/Vienna'",
    "BETWEEN (00:00:08, 23:59:57)",
    "AT 12:00am",
    "AT 11:59pm",
)
MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass
class _Names:
    """The variables of the match, or of one negation."""

    events: list = field(default_factory=list)
    zones: list = field(default_factory=list)


class Writer:
    def __init__(self, rng, style, feature, types, outputs, size=2, additions=()):
        self.rng, self.style, self.feature, self.types, self.outputs = rng, style, feature, types, outputs
        self.size = rng.choice([0, 1, 1, size]) if feature == "fences" else size
        self.unused = style.sample("abcdefghijlmnopqrstuw" + "αβγδεζηθικλξπρστφχψω", 40)
        self.zone_names = style.sample(["y", "z", "area", "site"], 4)
        self.positive, self.negated, self.nested, self.groups = _Names(), [], [], []
        self.within = rng.choice([2, 3, 5, 8, 12])
        self.is_timed = self.has_fence = False
        self.additions, self.dwelling = additions, []
        self.tracked = rng.choice([kind for kind in types if kind != "C"])
        self.choose_fences()

    def choose_fences(self):
        """Choose what the fences and zone relations from here on have in common."""
        rng = self.rng
        self.only_if = rng.choice(["", "", " IF {0}.v != 3"])
        self.margin = rng.choice(["", "", ", 250 m"])
        self.condition = rng.choice([None] * 6 + ["{0}.v > 2", "{0}.v > 3"])
        self.dwell = rng.choice([1, 3])
        self.lookup = rng.choice(["INSIDE({})", "INSIDE({})", "NEAR({}, 300 m)", "DISJOINT({})", "E({})"])
        self.radius = self.gap = ""
        self.only_if = next((f" IF {test}" for test in self.formula("of_one", 0.3)), self.only_if)
        self.condition = next(iter(self.formula("of_one", 0.2)), self.condition)
        if self.adds("computed", 1):
            self.compute_lengths()

    def compute_lengths(self):
        """In them `{0}` is the report and `{1}` the zone."""
        rng, of_zone = self.rng, not self.condition
        self.margin = rng.choice([self.margin, ", {1}.v * 80 m", ", 600 m / ({1}.v - 2)"])
        self.radius = rng.choice(["", "", " RADIUS 200 m", " RADIUS {1}.v * 70 m", " RADIUS 300 m / ({1}.v - 2)"])
        self.dwell = rng.choice([self.dwell, "{0}.v * 1 s", "({0}.v - 2) * 1 s", *["{1}.v * 1 s"] * 2 * of_zone])
        self.dwell = next(iter(self.formula("numbers", 0.3)), self.dwell)
        self.gap = rng.choice(["", " GAP 2 s", " GAP 4 s", " GAP {0}.v * 1 s", *[" GAP {1}.v * 1 s"] * of_zone])
        self.lookup = rng.choice([self.lookup, "NEAR({}, {zone}.v * 100 m)", "FAR({}, 900 m / ({zone}.v - 2))"])

    def adds(self, addition, probability):
        return addition in self.additions and self.chance(probability)

    def formula(self, kind, probability):
        """A list of one of that kind, from one of its additions, or of none."""
        own = [found for addition, found in formulas.OF_ADDITION.items() if addition in self.additions]
        return [self.rng.choice(getattr(self.rng.choice(own), kind))] if own and self.chance(probability) else []

    def figures(self, variable, probability):
        return [figure.format(variable) for figure in self.formula("numbers", probability)]

    def chance(self, probability):
        return self.rng.random() < probability

    def rule(self, name, feeds_others=False):
        is_silence = self.feature == "silence"
        pattern = self.silence() if is_silence else self.side()
        clauses = self.time_and_key(is_silence) + self.where()
        policy = self.rng.choice(["ALL", "ALL", "RECENT", "RECENT", "CHRONICLE", "CONTINUOUS", "CUMULATIVE"])
        if policy != "ALL":
            clauses.append(f"POLICY {policy}{' REUSE' * self.chance(0.3)}")
        returned = self.rng.choice(self.positive.events)
        if self.chance(0.2):
            by = f" BY {returned}.v" * (self.chance(0.4) and self.outputs)
            clauses.append(f"QUIET {self.duration(self.rng.choice([2, 5]))}{by}")
        if self.outputs and self.chance(0.7):
            is_group = returned in self.groups or (policy == "CUMULATIVE" and not is_silence)
            total = f", SUM({returned}.v) AS total, COUNT({returned}) AS n" * is_group
            total += "".join(f", {figure} AS figure" for figure in self.figures(returned, 0.6))
            total += f", TIME({returned}) - SINCE({returned}) AS stayed" * (returned in self.dwelling)
            total += "".join(f", {zone}.name AS place" for zone in self.positive.zones[:1])
            clauses.append(f"RETURN {returned}.v AS v{total}")
        if self.outputs and self.chance(0.3):
            arguments = ", ".join([f"{self.rng.choice(self.positive.events)}.v", *self.figures(returned, 0.6)])
            clauses.append(f"TODO alert({arguments}){', log' * self.chance(0.3)}")
        if self.outputs and self.chance(0.15):
            clauses.append(f"SHAPE {self.rng.choice([returned, f'CENTROID({returned})'])}")
        if feeds_others and self.chance(0.15):
            clauses.append("HIDDEN")
        return f"RULE {name} EVENT {pattern} {' '.join(self.shuffled(clauses))}"

    def gathering(self, name):
        is_silence = self.feature == "silence"
        pattern = self.silence() if is_silence else self.side()
        clauses = self.time_and_key(is_silence) + self.where()
        clauses += [f"POLICY {self.rng.choice(['RECENT', 'CHRONICLE', 'CONTINUOUS'])}"] * self.chance(0.25)
        p, rng = self.rng.choice(self.positive.events), self.rng
        tests = [
            "",
            " IF last.v < 3",
            f" IF last.v != {p}.v",
            f" IF last.k = {p}.k",
            f" IF FAR(last, FIRST({p}), 700 m)",
            *[f" IF {test}".format("last") for test in self.formula("of_one", 1) * 2],
            *[f" IF {test}".format(*rng.sample(["last", p], 2)) for test in self.formula("of_two", 1) * 2],
            *[f" IF NOT INSIDE(last, {zone})" for zone in self.positive.zones[:1] * 3],
        ]
        endings = [
            f"GAP {rng.choice(['0 s', '2 s', '4 s', '9 s', f'{p}.v', 'COUNT()', *self.figures(p, 1) * 2])}",
            f"EVERY {rng.choice([5, 10])} s",
            f"UNTIL ({rng.choice(self.types)} last{rng.choice(tests)})".replace("last", "ω2"),
        ]
        parts = rng.sample(endings, rng.choice([1, 1, 2]))
        parts += [f"BY {rng.choice([f'{p}.k', f'{p}.v', *self.figures(p, 1)])}"] * self.chance(0.3)
        once = rng.choice(self.formula("of_group", 0.7) or ["COUNT() >= 2", "SUM({0}.v) > 4"]).format(p)
        parts += [rng.choice(["FOR 2 s", f"ONCE {once}", f"ONCE {once}"])] * self.chance(0.4)
        report = rng.choice(["", "", "REPORT START", "REPORT START, END", "REPORT START, END"])
        parts += [f"HAVING MAX({p}.v) > 2"] * (not report and self.chance(0.3))
        values = [f"SUM({p}.v)", f"COUNT_DISTINCT({p}.v)", f"FIRST({p}.v)", "DURATION()", f"LENGTH(PATH({p}))"]
        values += [f"PREV(FIRST({p})).v"] * ("previous" in self.additions)
        values += [form.format(figure) for figure in self.figures(p, 1) for form in ("{}", "SUM({})", "FIRST({})")]
        clauses += [f"RETURN COUNT() AS v, {rng.choice(values)} AS figure", report]
        clauses += [f"SHAPE {rng.choice([f'PATH({p})', f'CENTROID(POINTS({p}))'])}"] * self.chance(0.3)
        phases = [" ON START"] * ("START" in report) + [" ON END"] * (report != "REPORT START")
        calls = [f"alert({rng.choice(values)}, PHASE())", *(f"log(COUNT()){phase}" for phase in phases)]
        clauses += [f"TODO {', '.join(rng.sample(calls, 2))}"] * self.chance(0.4)
        return f"RULE {name} EVENT {pattern} EPISODE {' '.join(parts)} {' '.join(clauses)}"

    def time_and_key(self, is_silence):
        is_daily = self.chance({"daily": 1, "silence": 0.4}.get(self.feature, 0.08))
        has_within = self.chance(0.5) if is_daily else self.is_timed or self.chance(0.7)
        has_key = self.has_fence or self.chance(0.45)
        clauses = [self.rng.choice(WINDOWS)] * is_daily + ["PER k"] * has_key
        return clauses + [f"WITHIN {self.duration(self.within)}"] * (has_within or (is_silence and has_key))

    # Patterns

    def side(self):
        if self.adds("deadlines", 0.15):
            return self.join("OR", [self.deadline(), self.side()])
        if self.adds("deadlines", 0.9):
            return self.deadline()
        if self.adds("optional", 1):
            return self.order(
                self.optional(["?e", "e?", "e?", "e?e", "e?e", "?e?", "+e?", "?e+", "!e?", "?e!", "e!e?"])
            )
        if self.feature == "repetition":
            return self.repetition()
        negates = self.chance({"plain": 0, "negation": 1}.get(self.feature, 0.4))
        return self.pattern(self.positive, self.size, negates)

    def deadline(self):
        known = len(self.positive.events)
        if self.adds("optional", 0.8):
            members = self.optional(["?e", "e?e", "!e?e"])
        elif self.feature == "repetition":
            members = self.optional(["+e", "e+e"])
        else:
            members = [self.pattern(self.positive, int(self.chance(0.2))) for _ in range(self.rng.choice([0, 1, 1]))]
            if self.chance(0.5) or "OR(" in f"{members}" or "||" in f"{members}":
                known = len(self.positive.events)
            if self.feature == "negation" or self.chance(0.1):
                self.is_timed |= not members
                members.append(self.absence())
            members.append(self.leaf(self.positive))
        name = self.rng.choice(self.positive.events[known:])
        lengths = [f"{name}.v * 1 s", f"({name}.v - 2) * 3 s"] + [f"COUNT({name}) * 2 s"] * 2 * (name in self.groups)
        lengths += [f"{zone}.v * 1 s" for zone in self.positive.zones[-1:]] * ("ZONE" in members[-1])
        length = self.rng.choice(["0 s", "2 s", "5 s", "14 s", *lengths, *self.figures(name, 0.8) * 4])
        self.negated.append(names := _Names())
        return self.order([*members, f"!{self.pattern(names, int(self.chance(0.25)))} FOR {length}"])

    def optional(self, shapes):
        """The members of an ORDER: `e` is an event, `+` a group, `?` an optional group and `!` an absence."""
        members, shape = [], self.rng.choice(shapes)
        self.is_timed |= shape[-1] in "?!" or shape[0] == "!"
        for kind in shape:
            if kind in "e!":
                members.append(self.leaf(self.positive) if kind == "e" else self.absence())
                continue
            bounds = self.rng.choice(["?", "*", "{0,2}"] if kind == "?" else ["+", "{2}", "{1,2}"])
            members.append(self.event(self.positive) + bounds)
            self.groups.append(self.positive.events[-1])
        return members

    def silence(self):
        self.is_timed = True
        self.feature = self.rng.choice(["plain", "plain", "plain", "fences", "zones"])
        joined = self.rng.choice(["", "", "&&", "|| !", "|| !", "||"])
        awaited = [self.pattern(self.positive, self.rng.choice([0, 0, 1]))]
        if joined:
            awaited.append(self.pattern(self.positive, int(joined == "||")))
        if joined == "||":
            return self.join("OR", [f"!{awaited[0]}", awaited[1]])
        if joined == "|| !":
            return self.join("OR", [f"!{pattern}" for pattern in awaited])
        spellings = [f"!{self.join('OR', awaited)}", self.join("AND", [f"!{pattern}" for pattern in awaited])]
        return self.style.choice(spellings)

    def pattern(self, names, size, negates=False):
        op = self.rng.choice(["ORDER"] * 4 + ["AND"] * 2 + ["OR", "OR", "NEXT", "relation"]) if size else "leaf"
        if op == "leaf" and not negates:
            return self.leaf(names)
        if op == "relation" and not negates and self.feature == "zones" and self.chance(0.6):
            return self.related(self.pattern(names, 1), names)
        if op == "NEXT" and not negates and self.feature not in ("fences", "zones"):
            return f"NEXT({', '.join(self.event(names) for _ in range(self.rng.choice([2, 2, 3])))})"
        count = 1 if op == "leaf" else self.rng.choice([1, 2, 2]) if negates and op != "OR" else 2
        count += op == "ORDER" and size > 1 and self.chance(0.25)
        sizes = [size - 1 if size and self.chance(0.25) else 0 for _ in range(count)]
        members = [self.pattern(names, smaller, negates and self.chance(0.2)) for smaller in sizes]
        if op == "OR":
            members = [self.join("OR", members)]
        elif op == "relation" and count == 2:
            relation = self.rng.choice([*DIRECTIONS[::3], "NEAR", "NEAR", "FAR"])
            members = [f"{relation}({', '.join(members)}{', 800 m' * (relation in ('NEAR', 'FAR'))})"]
        is_ordered = op != "AND" and (op == "ORDER" or self.chance(0.6))
        for _ in range(negates * self.rng.choice([1, 1, 1, 2])):
            place = self.rng.randint(0, len(members))
            self.is_timed |= not (is_ordered and 0 < place < len(members))
            members.insert(place, self.absence())
        return self.order(members) if is_ordered else self.join("AND", members)

    def absence(self):
        if self.chance(0.12):
            return self.join(self.rng.choice(["AND", "OR"]), [self.absence(), self.absence()])
        self.negated.append(names := _Names())
        if self.chance(0.1):
            inner = _Names()
            members = [self.leaf(names), f"!{self.leaf(inner)}", self.leaf(names)]
            self.nested.append((inner, names))
            return f"!ORDER({', '.join(members)})"
        return f"!{self.pattern(names, int(self.chance(0.25)))}"

    def repetition(self):
        members = []
        for kind in self.rng.choice(["+", "+", "+e", "+e", "e+", "e+", "e+e", "+e+"]):
            members.append(self.event(self.positive))
            if kind == "+":
                self.groups.append(self.positive.events[-1])
                members[-1] += self.rng.choice(["+", "{1}", "{2}", "{2,}", "{1,2}", "{2,3}"])
        if self.chance(0.4):
            self.is_timed = True
            members.insert(self.rng.randint(0, len(members)), self.absence())
        return f"ORDER({', '.join(members)})" if len(members) > 1 else members[0]

    def event(self, names, kind=None):
        names.events.append(self.unused.pop())
        kind = kind or self.rng.choice(self.types)
        return f"({self.style.choice([kind, kind.lower()])} {names.events[-1]})"

    def leaf(self, names):
        if self.feature not in ("fences", "zones") or self.chance(0.25):
            event = self.event(names)
            return self.style.choice([event] * 5 + [f"(!!{event})"])
        if self.chance(0.3):
            self.choose_fences()
        report = self.event(names, self.tracked)[1:-1]
        if self.feature == "zones":
            return self.related(report, names)
        self.has_fence = True
        kind = self.rng.choice(["ENTER", "ENTER", "EXIT", "EXIT", "DWELL"] + ["CROSS"] * (not self.condition))
        if self.adds("computed", 0.4):
            kind = "DWELL"
            self.dwelling.append(names.events[-1])
        place = self.condition or self.zone(names) + self.radius + self.margin
        length = self.dwell if isinstance(self.dwell, str) else self.duration(self.dwell)
        dwell = f", {length}{self.gap}" * (kind == "DWELL")
        return f"{kind}({report}{self.only_if}, {place}{dwell})".format(names.events[-1], *names.zones[-1:])

    def related(self, operand, names):
        return self.lookup.format(f"{operand}, {self.zone(names)}", zone=names.zones[-1])

    def zone(self, names):
        names.zones.append(self.zone_names[self.chance(0.25)])
        return f"ZONE {names.zones[-1]}"

    # Conditions

    def where(self):
        plain = [name for name in self.positive.events if name not in self.groups]
        parts = [self.part(self.positive.events, plain) for _ in range(self.rng.choice([0, 0, 1, 1, 2]))]
        parts += [self.part(names.events, plain + names.events) for names in self.negated if self.chance(0.5)]
        parts += [self.part(inner.events, outer.events) for inner, outer in self.nested if self.chance(0.5)]
        for group in self.groups:
            tests = ["SUM({}.v) >= 4", "MAX({}.v) < 5", "COUNT({}) != 2", "COUNT_DISTINCT({}.k) = 1", "AVG({}.v) > 2"]
            if self.adds("optional", 0.4):
                tests = ["SUM({0}.v * {0}.k) > 3", "COALESCE(MIN({0}.v), 9) > 1", "COUNT({0}) = 0"]
            tests = self.formula("of_group", 0.5) or tests
            parts += [self.rng.choice(tests).format(group)] * self.chance(0.3)
        if self.formula("of_one", 0.7):
            parts.append(self.test(self.rng.choice(self.positive.events), plain))
        if self.positive.zones and self.chance(0.4):
            zone = self.rng.choice(self.positive.zones)
            event = self.rng.choice(self.positive.events)
            test = self.rng.choice([f"{zone}.name != 'dock'", f"{zone}.v < 3", f"{event}.v >= {zone}.v"])
            # CDL refuses to test a negation inside a negation against the match.
            parts.append(f"{zone}.v < 4" if any(zone in inner.zones for inner, _ in self.nested) else test)
        joined = self.style.choice([" AND ", " ∧ ", " && "]).join(self.shuffled(parts))
        return [f"WHERE {joined}"] if parts else []

    def part(self, subjects, others):
        subject = self.rng.choice(subjects)
        if self.chance(0.8):
            return self.test(subject, others)
        second = subject if subject in self.groups or not others else self.rng.choice([subject, *others])
        either = " OR ".join(self.shuffled([self.test(subject, others), self.test(second, others)]))
        return f"{'NOT ' * self.chance(0.2)}({either})"

    def test(self, subject, others):
        other = self.rng.choice([name for name in others if name != subject] or [None])
        bound = str(self.rng.randint(2, 4))
        for test in self.formula("of_two" if other and self.additions and self.chance(0.5) else "of_one", 0.7):
            return test.format(subject, other)
        if self.adds("computed", 0.4):
            relation = self.rng.choice(["INSIDE({0}, any)", "NEAR({0}, any, 200 m)", "NEAR(any, {0}, any.v * 80 m)"])
            also = self.rng.choice(["", " AND any.v <= {0}.v", *[" AND any.v != {1}.v"] * bool(other)])
            return f"{'NOT ' * self.chance(0.4)}EXISTS(ZONE any IF {relation}{also})".format(subject, other)
        match self.rng.choice(["bound"] * 3 + ["odd"] + ["key", "key", "pair", "pair", "joint"] * bool(other)):
            case "bound":
                return self.comparison(f"{subject}.v", self.rng.choice(list(MIRRORED)), bound)
            case "key":
                return self.comparison(f"{subject}.k", "=", f"{other}.{self.rng.choice('kkkv')}")
            case "pair":
                return self.comparison(f"{subject}.v", self.rng.choice(list(MIRRORED)), f"{other}.v")
            case "joint":
                tests = ["NEAR({}, {}, 900 m)", "TIME({}) - TIME({}) < 3 s", "{}.v + {}.v > 4", "START({}) <= TIME({})"]
            case _:
                tests = ["{}.v IN (1, 2, 5)", "{}.v IS NOT NULL", "NOT INSIDE({}, ZONE('dock'))", "6 / ({}.v - 2) < 4"]
        return self.rng.choice(tests).format(subject, other)

    # Spelling

    def shuffled(self, items):
        return self.style.sample(items, len(items))

    def join(self, op, operands):
        operands = self.shuffled(operands)
        infix = f" {'&&' if op == 'AND' else '||'} ".join(operands)
        return self.style.choice([f"({infix})", f"{op}({', '.join(operands)})"])

    def order(self, members):
        return f"{self.style.choice(['ORDER', 'order '])}({', '.join(members)})"

    def comparison(self, left, op, right):
        return self.style.choice([f"{left} {op} {right}", f"{right} {MIRRORED[op]} {left}"])

    def duration(self, seconds):
        return self.style.choice([f"{seconds} s", f"{seconds}seconds", f"{seconds * 1000} ms"])
