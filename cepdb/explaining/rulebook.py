"""The rules of a database, compiled from their text. So it needs no worker."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

from cepdb.cdl import CdlError, Rule, canonical_name, compile_rule, in_dependency_order, needs
from cepdb.cdl.errors import quoted, suggestion
from cepdb.errors import CepdbError
from cepdb.store.link import Link
from cepdb.store.public import past

_compile = lru_cache(maxsize=4096)(compile_rule)


class Rulebook:
    def __init__(self, link: Link) -> None:
        self.versions: dict[str, list[past.StoredVersion]] = {}
        """By canonical name, newest first."""
        for version in past.rule_versions(link):
            self.versions.setdefault(canonical_name(version.name), []).append(version)

    def newest(self, name: str) -> past.StoredVersion:
        if versions := self.versions.get(canonical_name(name)):
            return versions[0]
        hint = suggestion(name, (versions[0].name for versions in self.versions.values()))
        raise CepdbError(f"there is no rule named {quoted(name)}" + (f"; {hint}" if hint else ""))

    def running(self, name: str) -> Rule | None:
        """The version that runs, or will once a worker has compiled it."""
        for version in self.versions.get(canonical_name(name), ()):
            if version.status != "failed":
                with suppress(CdlError):
                    return _compile(version.source, version.name, version.timezone)
        return None

    def rule(self, name: str) -> Rule:
        """The version that runs, else the newest. If that has a mistake, it raises CdlError."""
        newest = self.newest(name)
        return self.running(name) or _compile(newest.source, newest.name, newest.timezone)

    def all_running(self) -> list[Rule]:
        return list(filter(None, map(self.running, self.versions)))

    def with_those_used(self, rules: Iterable[Rule]) -> list[Rule]:
        """The rules, and the database's rules that they use, however indirectly."""
        reached: dict[str, Rule | None] = {canonical_name(rule.name): rule for rule in rules}
        waiting = list(filter(None, reached.values()))
        while waiting:
            for name in sorted(needs(waiting.pop()).types - reached.keys()):
                reached[name] = used = self.running(name)
                waiting += [used] if used else []
        return in_dependency_order(filter(None, reached.values()))

    def to_drop(self, kept: Sequence[Rule], may_drop: Callable[[str], bool] = lambda name: True) -> list[str]:
        """The names of the rules that are not among `kept`, each before those that it uses."""
        staying = {canonical_name(rule.name) for rule in kept}
        names = {key: versions[0].name for key, versions in sorted(self.versions.items()) if key not in staying}
        gone = {key: self.running(key) for key, name in names.items() if may_drop(name)}
        for rule in kept:
            if used := needs(rule).types & gone.keys():
                raise CepdbError(
                    f'the rule "{rule.name}" uses the rule "{names[min(used)]}", which is not in the folder'
                )
        ordered = reversed(in_dependency_order(filter(None, gone.values())))
        return [*(names[key] for key, rule in gone.items() if rule is None), *(rule.name for rule in ordered)]

    def refuse_cycle(self, rule: Rule) -> None:
        """Raise CdlError if the rule would come to use itself through these."""
        self.with_those_used([rule])
