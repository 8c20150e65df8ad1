"""The rules that a database holds, compiled when they are asked for."""

from contextlib import suppress

from cepdb.cdl import CdlError, Rule, canonical_name, compile_rule, in_dependency_order, needs
from cepdb.store import api
from cepdb.store.link import Link


class DefinedRules:
    def __init__(self, link: Link) -> None:
        self.versions: dict[str, list[tuple[str, str]]] = {}
        """For each canonical name, the name and text of each version, newest first."""
        for name, source in api.rule_texts(link):
            self.versions.setdefault(canonical_name(name), []).append((name, source))

    def working(self, name: str) -> Rule | None:
        """The newest version that compiles. SQL accepts any text, and a bad one leaves the one before it running."""
        for written, source in self.versions.get(canonical_name(name), ()):
            with suppress(CdlError):
                return compile_rule(source, written)
        return None

    def refuse_cycle(self, rule: Rule) -> None:
        """Raise CdlError if the rule would come to use itself through these."""
        reached: dict[str, Rule | None] = {canonical_name(rule.name): rule}
        waiting = [rule]
        while waiting:
            for name in sorted(needs(waiting.pop()).types - reached.keys()):
                used = reached[name] = self.working(name)
                if used:
                    waiting.append(used)
        in_dependency_order(filter(None, reached.values()))
