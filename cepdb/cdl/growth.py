"""How much a rule has to remember."""

from cepdb.cdl.errors import listed
from cepdb.cdl.rows import RowPattern
from cepdb.cdl.rule import Absence, Branch, Fence, Rule
from cepdb.cdl.show import show_duration, show_path, show_span


def grows_without_bound(rule: Rule) -> bool:
    """Whether, even for a fixed set of keys, it can hold more the longer it runs."""
    return rule.within is None and rule.window is None and any(_piles_up(rule, branch) for branch in rule.branches)


def growth(rule: Rule) -> str:
    """How the rule's state grows, in plain words."""
    sentences = [_held_events(rule)] if any(map(_holds_events, rule.branches)) else []
    if rule.silences:
        sentences.append(f"For the silence it holds the latest match and one deadline{_for_each_key(rule)}.")
        if any(_holds_events(branch) for silence in rule.silences for branch in silence):
            sentences.append("It also holds the events that could still form such a match.")
    members = [member for top in rule.tops for inner in top.walk() for member in inner.members]
    if any(isinstance(member.via, Fence) for member in members):
        sentences.append(f"It remembers where each track stands: one entry{_for_each_key(rule)}.")
    if any(member.previous for member in members) or any(context.steps for context in rule.contexts.values()):
        sentences.append(f"For PREV it holds the latest events{_for_each_key(rule)}.")
    spans = [figure.value.span for context in rule.contexts.values() for figure in context.figures]
    if windows := [show_span(span) for span in dict.fromkeys(spans) if not span.is_all]:
        sentences.append(f"For OVER it holds a value of each event in {listed(windows)}{_for_each_key(rule)}.")
    if any(span.is_all for span in spans):
        sentences.append("OVER ALL keeps a running figure for each key for ever, and COUNT_DISTINCT each value.")
    for among in rule.amongs:
        keys, within = listed(map(show_path, among.per)), show_duration(among.within)
        sentences.append(f"For AMONG it holds the latest event of each {keys}, for {within}.")
    if rule.row_pattern:
        sentences.append(_held_rows(rule, rule.row_pattern))
    if any(branch.lasts for branch in rule.branches):
        sentences.append("The events of a match that waits out a FOR stay until its deadline.")
    if episode := rule.episode:
        sentences.append("Each open episode holds its first and its latest match, and its running figures.")
        if not (episode.gap or episode.every):
            sentences.append("That of a key which falls silent stays open. GAP would end it.")
    if rule.quiet is not None:
        sentences.append(f"QUIET keeps one time for each of its keys reported in the last {show_duration(rule.quiet)}.")
    return " ".join(sentences) or "It holds nothing: each event is decided as it arrives."


def _held_rows(rule: Rule, pattern: RowPattern) -> str:
    held = f"It holds the rows from the oldest open attempt on{_for_each_key(rule)}, and those that PREV or ^ needs."
    if rule.within is not None:
        return f"{held} An attempt takes rows for at most {show_duration(rule.within)}."
    if pattern.has_unbounded_loop:
        return f"{held} An attempt can go on for ever. WITHIN would bound it."
    return f"{held} The pattern bounds their number."


def _held_events(rule: Rule) -> str:
    if not any(_piles_up(rule, branch) for branch in rule.branches):
        limit = f", for at most {show_duration(_retention(rule, rule.within))}" if rule.within is not None else ""
        return f"It holds the latest few events{_for_each_key(rule)}{limit}."
    if rule.within is not None:
        held = show_duration(_retention(rule, rule.within))
        return f"It holds at most the events of the last {held}, so its state follows their rate and levels off."
    if rule.window:
        return "It holds at most the events of the current window, and lets them go when that ends."
    until = "until a match consumes them" if rule.consumes else "with no time limit"
    return f"It holds events {until}, so its state can grow for ever. WITHIN would bound it."


def _retention(rule: Rule, within: int) -> int:
    """Where a match waits for its deadline, held blockers and repeated events stay for a second window."""
    for branch in rule.branches:
        stay = _holds_blockers(branch) or any(member.repeat for member in branch.members)
        if stay and branch.waits and not branch.lasts:
            return 2 * within
    return within


def _holds_blockers(branch: Branch) -> bool:
    return not all(_is_reset(branch, gap) for gap in branch.absences)


def _is_reset(branch: Branch, gap: Absence) -> bool:
    """Whether its blockers close the one event before them as they arrive. `net.holding` decides this for the net."""
    members = {member.variable: member for member in branch.members}
    if len(gap.after) != 1 or (member := members[gap.after[0]]).repeat or {*gap.before} != {*member.followers}:
        return False
    if not gap.strict and sum(member.variable in pair for pair in branch.order) < len(members) - 1:
        return False
    others = {name for other in branch.members for name in (other.variable, other.zone)}
    others = others - {member.variable, member.zone} | {search.zone for search in branch.zone_searches}
    return not any(
        blocker.members[1:] or blocker.zone_searches or any(test.names() & others for test in blocker.tests)
        for blocker in gap.blockers
    )


def _holds_events(branch: Branch) -> bool:
    has_absence = any(not absence.lasts for absence in branch.absences)
    return len(branch.members) > 1 or has_absence or branch.members[0].repeat is not None


def _piles_up(rule: Rule, branch: Branch) -> bool:
    """Whether only time makes it let events go."""
    repeats = [member.repeat for member in branch.members if member.repeat]
    if len(branch.members) == 1 and all(absence.lasts for absence in branch.absences):
        return any(_group_piles_up(rule, branch, most) for _, most in repeats)
    if repeats or (_holds_blockers(branch) and any(not absence.strict for absence in branch.absences)):
        return True
    is_next = sum(absence.strict for absence in branch.absences) == len(branch.members) - 1
    return not ((is_next and branch.members[1:]) or rule.policy == "RECENT")


def _group_piles_up(rule: Rule, branch: Branch, most: int | None) -> bool:
    """A policy that consumes empties the place only with a match. Most others keep just the latest `most` events."""
    if rule.consumes:
        return bool(branch.tests)
    return most is None or rule.policy in ("RECENT", "CONTINUOUS")


def _for_each_key(rule: Rule) -> str:
    keys = set(rule.per)
    keys.update(path for branch in rule.branches for member in branch.members for path in member.recent_key)
    return f" for each {listed(map(show_path, sorted(keys)))}" if keys else ""
