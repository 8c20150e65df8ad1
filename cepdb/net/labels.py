"""Short names for nodes. A node may serve many rules, so a label uses no rule's variable names."""

from cepdb.cdl import Rule, show
from cepdb.cdl.expression import Expr, Figure, Span
from cepdb.cdl.rows import RowPattern
from cepdb.cdl.show import show_distance, show_duration, show_term
from cepdb.net.model import Json
from cepdb.net.specs import GatherSpec, KeepSpec, RecallSpec

_LONGEST = 120


def slot_name(slot: int) -> str:
    return f"e{slot + 1}"


def condition(expr: Json, names: dict[int, str] | None = None) -> str:
    """A stored expression as CDL."""
    if expr[0] == "=" and expr[2][0] == "ZONE_ID":
        return "in the same zone"
    if expr[0] == "in window":
        return "the wall clock is in the rule's window"
    return show(_decoded(expr, names or {}))


def source(leaf: Json) -> str:
    via = leaf["via"]
    return f"{via.get('fence') or via['relation']}({leaf['type']})" if via else str(leaf["type"])


def select(leaf: Json, key: Json) -> str:
    tests = [condition(test, {0: "e"}) for test in leaf["tests"]]
    by = ["by " + ", ".join(".".join(path) for path in key["paths"])] if key else []
    return clipped("; ".join(tests + by) or "any")


def join(pattern: Json, rule: Rule) -> str:
    members = pattern["members"]
    names = [slot_name(member["slot"]) + _repetition(member["repeat"]) for member in members]
    chain = len(pattern["order"]) == len(members) * (len(members) - 1) // 2
    if len(members) == 1:
        parts = names
    elif chain:
        parts = [f"ORDER({', '.join(names)})"]
    else:
        parts = [" && ".join(names), *(f"{slot_name(a)} before {slot_name(b)}" for a, b in pattern["order"])]
    parts += map(condition, pattern["tests"])
    parts += [f"then wait {condition(absence['for'])} s" for absence in pattern["absences"] if "for" in absence]
    if rule.within is not None:
        parts.append(f"within {rule.within / 1e6:g} s")
    return clipped("; ".join(parts))


def recall(spec: RecallSpec) -> str:
    parts = [f"ignore if {condition(test, {0: 'e'})}" for test in spec["ignored"]]
    parts += [condition(["over", figure, ["var", 0]], {0: "e"}) for figure in spec["figures"]]
    return clipped("; ".join([*parts, "link to the previous"] if spec["steps"] else parts))


def keep(spec: KeepSpec) -> str:
    return clipped(f"{select(spec, spec['key'])}; the latest for {show_duration(spec['within'])}")


def gather(spec: GatherSpec) -> str:
    parts = []
    for group in spec["groups"]:
        parts += [
            condition(value, {0: "e", 1: "other"}) for value in (*(f["of"] for f in group["figures"]), *group["tests"])
        ]
        parts += [] if group["linked"] is None else [f"linked {show_distance(group['linked'])}"]
    return clipped("; ".join(parts))


def rows(pattern: RowPattern) -> str:
    return clipped(show_term(pattern.term))


def _repetition(repeat: Json) -> str:
    return "" if not repeat else "+" if repeat[0] else "?" if repeat[1] == 1 else "*"


def _decoded(expr: Json, names: dict[int, str]) -> Expr:
    op, value, *args = expr
    if op in ("var", "zone", "any"):
        return Expr(op, names.get(value, slot_name(value)) if op == "var" else "zone")
    if op == "GEOMETRY" and args[0][0] == "attr" and args[0][2][0] == "LOOKUP":  # Its place says that it is a shape.
        return _decoded(args[0], names)
    if op in ("over", "among"):
        subject = _decoded(args[0], names)
        span = Span(value["duration"], value["events"], _key(value["key"])) if op == "over" else None
        return Expr(op, Figure(_decoded(value["of"], {0: subject.value, 1: "other"}), span), (subject,))
    if op == "PREV":
        value = _key(value)
    if op == "EXISTS":
        value, args = "zone", args[:1]
    return Expr(op, tuple(value) if op == "attr" else value, tuple(_decoded(arg, names) for arg in args))


def _key(paths: Json) -> Json:
    return paths and tuple(map(tuple, paths))


def clipped(text: str) -> str:
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"
