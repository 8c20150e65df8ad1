"""Comparing a folder of rules with the database, and keeping cepdb's tables out of the comparison."""

from collections.abc import Iterator, Mapping
from typing import Any

from alembic.autogenerate import comparators
from alembic.autogenerate.api import AutogenContext
from alembic.operations.ops import UpgradeOps
from alembic.util import DispatchPriority, PriorityDispatchResult

from cepdb.alembic._operations import log, reporting
from cepdb.alembic._steps import Step
from cepdb.cdl import CdlError, Rule, canonical_name, compile_file
from cepdb.explaining.rulebook import Rulebook
from cepdb.rulefile import read_rules
from cepdb.store.install import catalog
from cepdb.store.link import AlchemyLink


@comparators.dispatch_for("autogenerate", qualifier="postgresql", priority=DispatchPriority.FIRST)
def _hide_tables(context: AutogenContext, _: UpgradeOps) -> PriorityDispatchResult:
    """Also those of PostGIS, which installing cepdb may have brought, and of the extensions that come with it."""
    hidden, default = catalog.installed_tables(_link(context)), catalog.default_schema(_link(context))

    def include_name(name: str | None, kind: str, parents: Mapping[Any, Any]) -> bool:
        return kind != "table" or (parents.get("schema_name"), name) not in hidden

    def include_object(item: Any, name: str | None, kind: str, reflected: bool, other: Any) -> bool:
        if kind != "table":
            return True
        # A model named like a table further down the search path, such as the geocoder's `state`, is the user's own.
        return item.schema != "cepdb" and (item.schema or (None if reflected else default), name) not in hidden

    # Alembic has no public way for an extension to add a filter beside the user's own.
    context._name_filters.append(include_name)
    context._object_filters.append(include_object)
    return PriorityDispatchResult.CONTINUE


@comparators.dispatch_for("autogenerate", qualifier="postgresql", priority=DispatchPriority.LAST)
@reporting()
def _compare_rules(context: AutogenContext, upgrade: UpgradeOps) -> PriorityDispatchResult:
    folder = context.opts.get("cepdb_rules")
    if folder is None:
        return PriorityDispatchResult.CONTINUE
    wanted = read_rules(folder)
    link = _link(context)
    if catalog.is_installed(link):
        install = [] if catalog.is_current(link) else [Step("install_cepdb")]  # An upgrade cannot be undone.
        defined = Rulebook(link)
        steps = [*_definitions(wanted, defined), *_drops(context, wanted, defined)]
    else:
        install = [Step("install_cepdb", undo=Step("uninstall_cepdb"))]
        steps = [_create(rule) for rule in wanted]
    for step in install + steps:
        log.info("Detected %s", " ".join(filter(None, step.to_diff_tuple())))
    # The install goes before the user's tables, which may need its PostGIS.
    upgrade.ops[:] = [*install, *upgrade.ops, *steps]
    return PriorityDispatchResult.CONTINUE


def _definitions(wanted: list[Rule], defined: Rulebook) -> Iterator[Step]:
    for rule in wanted:
        versions = defined.versions.get(canonical_name(rule.name))
        if versions and _same_text(versions[0].source, rule):
            continue
        if earlier := defined.running(rule.name):
            yield Step("replace_rule", (rule.name, rule.source), Step("replace_rule", (earlier.name, earlier.source)))
        else:
            yield _create(rule)


def _drops(context: AutogenContext, wanted: list[Rule], defined: Rulebook) -> Iterator[Step]:
    kind: Any = "cepdb_rule"
    for name in defined.to_drop(wanted, lambda name: context.run_name_filters(name, kind, {})):
        earlier = defined.running(name)
        yield _create(earlier).reverse() if earlier else Step("drop_rule", (name,))


def _create(rule: Rule) -> Step:
    return Step("create_rule", (rule.name, rule.source), Step("drop_rule", (rule.name,)))


def _same_text(stored: str, rule: Rule) -> bool:
    """Whether only what surrounds the rule differs: a hand-written migration may hold a whole file, with comments."""
    try:
        return stored == rule.source or [found.source for found in compile_file(stored, "")] == [rule.source]
    except CdlError:
        return False


def _link(context: AutogenContext) -> AlchemyLink:
    assert context.connection is not None
    return AlchemyLink(context.connection)
