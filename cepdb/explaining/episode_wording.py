"""The steps of an episode, in plain words."""

from cepdb.cdl import show
from cepdb.cdl.rule import Episode
from cepdb.cdl.show import show_duration
from cepdb.engine.model.moment import Step
from cepdb.engine.model.values import FOREVER, to_datetime
from cepdb.report.formats import short_time

STEPS = ("opened", "gathered", "matched", "dropped", "open")


def sentence(clause: Episode, step: Step, of_events: str, last_event: str) -> str:
    detail = step.detail
    ends = f"ends at {last_event if step.events and step.events[-1].time == step.time else 'its deadline'}"
    match step.what:
        case "opened":
            return f"The match{of_events} opens an episode."
        case "gathered" if detail and detail > 1:
            return f"{detail:,} more matches are gathered, ending with the match{of_events}."
        case "gathered":
            return f"The match{of_events} joins its episode."
        case "matched" if detail == "start":
            return f"The episode{of_events} now counts, and its START is reported."
        case "matched":
            return f"The episode{of_events} {ends}, and its END is reported."
        case "dropped":
            return f"The episode{of_events} {ends}, and {_lack(clause, has_counted=detail)}."
    matches = f"{detail.count:,} match" + "es" * (detail.count > 1)
    short = "" if detail.counts else f" It has not yet met {_threshold(clause)}."
    due = f" Its deadline is {short_time(to_datetime(detail.due))} UTC." if detail.due < FOREVER else ""
    return f"The episode{of_events} is still open, with {matches}.{short}{due}"


def _lack(clause: Episode, has_counted: bool) -> str:
    if not has_counted:
        return f"is not reported: it never met {_threshold(clause)}"
    return f"is not reported: it fails HAVING {show(clause.having)}" if clause.having else "the rule reports no END"


def _threshold(clause: Episode) -> str:
    """What makes an episode count."""
    lasting = [f"FOR {show_duration(clause.lasting)}"] if clause.lasting else []
    return " and ".join(lasting + ([f"ONCE {show(clause.once)}"] if clause.once else []))
