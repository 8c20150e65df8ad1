"""From the key that a user gives to the key that the engine files events under."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

from cepdb.cdl import Rule, canonical_name, needs
from cepdb.cdl.errors import listed
from cepdb.cdl.expression import Path
from cepdb.cdl.parser import parse
from cepdb.engine.model.values import Key, exact_key, find, loose_key, time_in
from cepdb.errors import CepdbError
from cepdb.store.public.records import Event


@dataclass(frozen=True)
class ChosenKey:
    keys: frozenset[Key]
    """Text such as `true` may mean more than one."""
    words: str


def key_names(rule: Rule) -> list[str]:
    """The attributes of a rule's key, in the order in which their values are given."""
    equal = [*rule.equal_key.values(), ()][0]
    return [".".join(path) for path in _as_written(rule) or equal]


def choose_key(rule: Rule, given: Any) -> ChosenKey | None:
    """None for a rule that has no key. A value may be written `attribute=value`."""
    stored = [rule.per] if rule.per else list(rule.equal_key.values())
    if not stored:
        return None
    positions = {".".join(path).casefold(): k for paths in stored for k, path in enumerate(paths)}
    written = key_names(rule)
    if isinstance(given, Mapping):
        named = [(str(name).casefold(), value) for name, value in given.items()]
    else:
        values = [] if given is None else given if isinstance(given, list | tuple) else [given]
        named = [_split(value, positions) for value in values]
    unnamed = (positions[name.casefold()] for name in written)
    free = [position for position in unnamed if position not in {positions.get(name) for name, _ in named}]
    parts = {positions.get(name) if name or not free else free.pop(0): value for name, value in named}
    if len(named) != len(written) or parts.keys() != {*range(len(written))}:
        wanted = "a value for each" if written[1:] else "one value for it"
        raise CepdbError(f'the key of rule "{rule.name}" is {listed(written)}: give {wanted}')

    choices = product(*(_meanings(parts[position]) for position in range(len(written))))
    keys = frozenset(_key(rule, choice) for choice in choices)
    return ChosenKey(keys, listed(f"{name} = {parts[positions[name.casefold()]]}" for name in written))


def may_have_key(rule: Rule, chosen: ChosenKey, event: Event) -> bool:
    """An event that reaches the rule through another's matches may lack the key's attributes, and is then let pass."""
    kind = canonical_name(event.type)
    own = rule.per or rule.equal_key.get(kind)
    choices = [
        [reduce(find, path, event.attrs) for path in paths] for paths in ([own] if own else rule.equal_key.values())
    ]
    if kind not in needs(rule).types:
        choices = [values for values in choices if None not in values]
    return not choices or any(_key(rule, values) in chosen.keys for values in choices)


def _key(rule: Rule, values: Sequence[Any]) -> Key:
    parts = tuple(exact_key(value) if rule.per else loose_key(value, time_in(rule.timezone)) for value in values)
    return parts[0] if len(rule.per) == 1 else parts


def _as_written(rule: Rule) -> list[Path]:
    """The compiler sorts PER, which its writer cannot be expected to know."""
    statement, _ = next(parse(rule.source))
    return list(dict.fromkeys(tuple(word.text for word in path) for path in statement.per))


def _split(value: Any, positions: Mapping[str, int]) -> tuple[str, Any]:
    name, equals, rest = value.partition("=") if isinstance(value, str) else ("", "", "")
    return (name.casefold(), rest) if equals and name.casefold() in positions else ("", value)


def _meanings(value: Any) -> list[Any]:
    if value is None or isinstance(value, int | float | dict | list):
        return [value]
    text = str(value)
    return [text, text == "true"] if text in ("true", "false") else [text]
