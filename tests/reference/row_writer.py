"""The text of one random rule with PATTERN."""

from tests.reference.writer import Writer

LABELS = ("la", "lb", "lc", "ld")
PLAIN_DEFINITIONS = (
    *["{own}.v > 2", "{t}.v < 4", "{t}.v IN (1, 3, 5)", "{own}.v IS NOT NULL", "TYPE({t}) = 'A'"],
    *["{t}.v >= PREV({t}).v", "{own}.v < PREV({own}).v", "COALESCE(PREV({t}, 2).v, 0) <= {t}.v"],
    *["LAST({own}.v) != 3", "NOT INSIDE({t}, ZONE('dock'))", "TIME({t}) - TIME(PREV({t})) < 3 s"],
)
DEPENDENT_DEFINITIONS = (
    *["{t}.v >= FIRST({t}.v)", "COALESCE({t}.v >= {other}.v, TRUE)", "COALESCE(SUM({own}.v), 0) < 8"],
    *["COUNT({other}) < 2", "AVG({t}.v) > 2", "COALESCE({t}.v != LAST({own}.v, 1), TRUE)"],
    *["COUNT_DISTINCT({t}.v) < 4", "COALESCE(LABEL(PREV({t})), '') != '{other}'", "SIZE(LIST({other}.v)) < 2"],
    *["PREV(FIRST({t})).v > 1", "FIRST({other}, 1) IS NULL", "COALESCE(LENGTH(PATH({t})), 0) < 3 km"],
)
VALUES = (
    *["COUNT({a})", "{a}.v", "FIRST({a}.v, 1)", "LAST({t}, 1).v", "SUM({a}.v)", "MAX({t}.v - PREV({t}).v)"],
    *["LIST({a}.v)", "PREV(FIRST({t}), 2).v", "LABEL(PREV(LAST({a})))", "FIRST(COALESCE({a}.v, 0))"],
    *["LENGTH(PATH({t}))", "TIME({t}) - TIME(FIRST({a}))", "RISING({a}.v)", "LIST(LABEL(PREV({a})))"],
)


class RowWriter(Writer):
    def row_pattern(self, name):
        rng = self.rng
        rows, t = self.rows(), self.positive.events[0]
        self.gap_of_rows = rng.choice([None, 0, 2, 3, 3, 6, 30])
        self.labels = []
        term, _ = self.term(rng.choice([1, 2, 2, 3]))
        term = "^ " * self.chance(0.1) + term + " $" * (self.gap_of_rows is not None and self.chance(0.15))
        labels, zones = sorted(set(self.labels)), self.positive.zones[:1]

        kinds = [*PLAIN_DEFINITIONS, *[f"{zone}.name != 'dock'" for zone in zones] * 3]
        if self.chance(0.4):
            kinds += [*DEPENDENT_DEFINITIONS, *["{own}.v > 0 AND ZONE(FIRST({t})).name = ZONE({t}).name"] * len(zones)]
        defined = [(label, rng.choice(kinds)) for label in labels if self.chance(0.7)]
        definitions = [f"{own} AS {test.format(own=own, t=t, other=rng.choice(labels))}" for own, test in defined]
        skip = rng.choice(["PAST LAST ROW", "TO NEXT ROW", f"TO {rng.choice(['FIRST', 'LAST'])} {rng.choice(labels)}"])
        parts = [f"DEFINE {', '.join(self.shuffled(definitions))}"] * bool(definitions)
        parts += [f"{self.style.choice(['', 'AFTER MATCH '])}SKIP {skip}"] * self.chance(0.6)
        parts += [] if self.gap_of_rows is None else [f"GAP {self.duration(self.gap_of_rows)}"]
        parts += [f"WITHIN {self.duration(self.within)}"] * self.chance(0.5)

        clauses = [f"PATTERN ({term}) {' '.join(self.shuffled(parts))}"]
        clauses += ["PER k"] * (self.has_fence or self.chance(0.5))
        clauses += [f"WHERE {rng.choice([f'{t}.v != 2', f'{t}.v != PREV({t}).v'])}"] * self.chance(0.25)
        forms = [*VALUES, *["ZONE({a}).name", *(f"LIST({zone}.name)" for zone in zones)] * 3 * len(zones)]
        values = [form.format(t=t, a=rng.choice(labels)) for form in rng.sample(forms, 3)]
        clauses += [f"RETURN COUNT({t}) AS v, LIST(LABEL({t})) AS labels, {values[0]} AS one, {values[1]} AS two"]
        clauses += [f"QUIET 3 s{f' BY {t}.v' * self.chance(0.4)}"] * self.chance(0.15)
        clauses += [f"TODO alert({values[2]})"] * self.chance(0.3)
        clauses += [f"SHAPE {rng.choice([f'PATH({t})', f'FIRST({t})'])}"] * self.chance(0.15)
        return f"RULE {name} EVENT {rows} {' '.join(self.shuffled(clauses))}"

    def rows(self):
        """Sides that all have one variable, and one zone variable."""
        self.unused, self.zone_names = self.unused[:1] * 3, self.zone_names[:1] * 2
        sides = [self.leaf(self.positive) for _ in range(self.rng.choice([1, 2, 3, 3]))]
        return self.join("OR", sides) if sides[1:] else sides[0]

    def term(self, size):
        """Its text, and whether it can be empty."""
        rng = self.rng
        kind = rng.choice(["sequence"] * 4 + ["either", "either", "permute"]) if size else "label"
        if kind == "label":
            self.labels.append(rng.choice(LABELS))
            text, is_nullable = self.labels[-1], False
        else:
            texts, nullable = zip(*(self.term(rng.choice([0, 0, size - 1])) for _ in range(2)), strict=True)
            if kind == "either" and self.chance(0.2):
                texts = f"{texts[0]} $" if self.gap_of_rows is not None else f"^ {texts[0]}", texts[1]
            text = {"sequence": "({} {})", "either": "({} | {})", "permute": "PERMUTE({}, {})"}[kind].format(*texts)
            is_nullable = any(nullable) if kind == "either" else all(nullable)
        if not self.chance(0.5 if kind == "label" else 0.2):
            return text, is_nullable
        # Loops inside loops would take the backtracking exponential time.
        counts = ["?", "{2}", "{1,2}", "{,2}", *["+", "+", "*", "{2,}"] * ("+" not in text and "*" not in text)]
        count = "?" if is_nullable else rng.choice(counts)
        return text + count + "?" * self.chance(0.25), is_nullable or count in ("?", "*", "{,2}")
