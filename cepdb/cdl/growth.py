"""How much a rule has to remember."""

from cepdb.cdl.errors import listed
from cepdb.cdl.rule import Branch, Fence, Rule
from cepdb.cdl.show import show_duration, show_path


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
    tops = [*rule.branches, *(branch for silence in rule.silences for branch in silence)]
    if any(isinstance(member.via, Fence) for top in tops for inner in top.walk() for member in inner.members):
        sentences.append(f"It remembers where each track stands: one entry{_for_each_key(rule)}.")
    if rule.quiet is not None:
        sentences.append(f"QUIET keeps one time for each of its keys reported in the last {show_duration(rule.quiet)}.")
    return " ".join(sentences) or "It holds nothing: each event is decided as it arrives."


def _held_events(rule: Rule) -> str:
    if not any(_piles_up(rule, branch) for branch in rule.branches):
        limit = f", for at most {show_duration(_retention(rule, rule.within))}" if rule.within is not None else ""
        return f"It holds the latest few events{_for_each_key(rule)}{limit}."
    if rule.within is not None:
        held = show_duration(_retention(rule, rule.within))
        return f"It holds at most the events of the last {held}, so its state follows their rate and levels off."
    if rule.window:
        return "It holds at most the events of the current window, and lets them go when that ends."
    until = "until a match consumes them" if rule.policy != "ALL" and not rule.reuse else "with no time limit"
    return f"It holds events {until}, so its state can grow for ever. WITHIN would bound it."


def _retention(rule: Rule, within: int) -> int:
    """A match that waits for its deadline may need events from a whole window before its own."""
    for branch in rule.branches:
        looks_back = any(not gap.after for gap in branch.absences) or any(member.repeat for member in branch.members)
        if looks_back and any(not gap.before for gap in branch.absences):
            return 2 * within
    return within


def _holds_events(branch: Branch) -> bool:
    return len(branch.members) > 1 or bool(branch.absences) or branch.members[0].repeat is not None


def _piles_up(rule: Rule, branch: Branch) -> bool:
    """Whether only time makes it let events go."""
    repeats = [member.repeat for member in branch.members if member.repeat]
    if len(branch.members) == 1 and not branch.absences:
        return any(most is None for _, most in repeats)
    if repeats:
        return True
    is_next = sum(absence.strict for absence in branch.absences) == len(branch.members) - 1
    has_blockers = any(not absence.strict for absence in branch.absences)
    return has_blockers or not (is_next or rule.policy == "RECENT")


def _for_each_key(rule: Rule) -> str:
    keys = set(rule.per)
    keys.update(path for branch in rule.branches for member in branch.members for path in member.recent_key)
    return f" for each {listed(map(show_path, sorted(keys)))}" if keys else ""
