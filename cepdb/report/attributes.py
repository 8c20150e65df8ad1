"""The columns that matches get, which depend on their rules."""

from collections.abc import Container, Sequence

from cepdb.cdl import Rule


def of_rules(rules: Sequence[Rule]) -> list[str]:
    """The attributes that their listed matches have."""
    shown = (rule for rule in rules if not rule.hidden)
    return list(
        dict.fromkeys(name for rule in shown for name in (*(path[0] for path in rule.per), *dict(rule.returns)))
    )


def has_episodes(rules: Sequence[Rule]) -> bool:
    """Whether their listed matches need the columns `phase` and `episode`."""
    return any(rule.episode and not rule.hidden for rule in rules)


def column(attribute: str, fixed: Container[str]) -> str:
    """Its own name, unless one of the fixed columns has that."""
    return f"attrs.{attribute}" if attribute.lower() in fixed else attribute
