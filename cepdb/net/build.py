"""The net of one rule. Nets are put together by union, since equal nodes have equal ids."""

from collections.abc import Sequence
from dataclasses import replace

from cepdb.cdl import Rule
from cepdb.cdl.rows import RowPattern
from cepdb.cdl.rule import Branch
from cepdb.cdl.vocabulary import overlap
from cepdb.net import context, labels, specs
from cepdb.net.canonical import Numbered, leaf_of, number
from cepdb.net.finals import ending_members, episode_spec, output_spec
from cepdb.net.holding import Shape, span
from cepdb.net.model import Arc, Json, Net, Node, digest, spelling
from cepdb.net.rows import recognize_spec

Input = tuple[str, str, int]
"""A place, the kind of the arc from it, and the arc's position."""

_ARC_KINDS = {"ALL": "all", "RECENT": "latest"}


def build(rule: Rule) -> Net:
    return _Builder(rule).build()


class _Builder:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.net = Net()
        window = rule.window
        self._of_joins = of_joins = replace(rule, within=None) if rule.row_pattern else rule
        """Under PATTERN each join gives one row, and WITHIN is about several."""
        self.clauses: specs.TimeSpec = {
            "within": of_joins.within,
            "window": {"start": window.start, "end": window.end, "daily": window.daily} if window else None,
            "span": span(of_joins),
            "timezone": rule.timezone,
        }
        self._context = context.identity(rule)
        self.views: dict[str, dict[str, list[dict[str, int]]]] = {}
        """For each policy or silence, and each of its joins, the ways to name that join's slots."""

    def build(self) -> Net:
        rule = self.rule
        outputs = [self._choose(rule.branches)] if rule.branches else []
        outputs += map(self._silence, rule.silences)
        inputs = [(place, "in", 0) for place in sorted(set(outputs))]
        if rule.row_pattern:
            self._recognize(rule.row_pattern, inputs)
            return self.net
        spec = output_spec(rule, self.views)
        if rule.episode is None:
            self._transition("report", rule.name, spec, inputs)
            return self.net
        for position, ending in enumerate(ending_members(rule.episode), 1):
            inputs.append((self._leaf(leaf_of(ending)), "in", position))
        final = self._transition("episode", rule.name, episode_spec(rule, rule.episode, spec), inputs)
        self._output(final, "episodes", "open episodes", arc="state")
        return self.net

    def _recognize(self, pattern: RowPattern, rows: list[Input]) -> None:
        rule = self.rule
        recognize = self._transition("recognize", labels.rows(pattern), recognize_spec(rule, pattern), rows)
        self._output(recognize, "rows", "rows of open attempts", arc="state")
        spec = specs.MeasureSpec(**output_spec(rule, {}), labels=list(pattern.labels))
        self._transition("measure", rule.name, spec, [(self._output(recognize, "matches", "labelled rows"), "in", 0)])

    def _choose(self, branches: Sequence[Branch]) -> str:
        policy, consumes = self.rule.policy, self.rule.consumes
        numbered = [number(branch) for branch in branches]
        # Tokens that a policy consumes or marks can be shared only by rules that choose exactly alike.
        owner = None
        if consumes or policy in ("RECENT", "CONTINUOUS"):
            patterns = sorted({spelling(branch.pattern) for branch in numbered})
            owner = self._digest(policy, consumes, patterns, self.clauses, self.rule.per, dict(self.rule.equal_key))
        joins = [(self._join(branch, policy, owner), branch) for branch in numbered]
        label = policy if policy == "ALL" or consumes else f"{policy} REUSE"
        choose = self._gather("choose", label, specs.PolicySpec(policy=policy, consumes=consumes), joins)
        return self._output(choose, "matches", "matches")

    def _silence(self, branches: Sequence[Branch]) -> str:
        joins = [(self._join(branch, "ALL", None), branch) for branch in map(number, branches)]
        silence = self._gather("silence", "nothing follows", self.clauses, joins)
        self._output(silence, "silence", "last heard", arc="state")
        return self._output(silence, "matches", "silences")

    def _gather(self, kind: str, label: str, spec: Json, joins: list[tuple[str, Numbered]]) -> str:
        """A transition that takes the candidates of some joins."""
        places = sorted({self._output(join, "candidates", "candidates") for join, _ in joins})
        transition = self._transition(kind, label, spec, [(place, "in", 0) for place in places])
        for join, branch in joins:
            self.views.setdefault(transition, {}).setdefault(join, []).extend(branch.views)
        return transition

    def _join(self, branch: Numbered, policy: str, owner: str | None) -> str:
        pattern, shape = branch.pattern, Shape(branch.pattern)
        resets: dict[int, list[Json]] = {}
        inhibiting = []
        for absence in pattern["absences"]:
            if (found := shape.resets(absence)) is None:
                inhibiting.append(absence)
            else:
                resets.setdefault(absence["after"][0], []).extend(found)

        # These places hold their tokens for as long as a deadline of this one join needs them.
        waiter = self._digest(pattern, self.clauses) if shape.lasts and shape.lasts[0] != "const" else None
        inputs: list[Input] = []
        members: list[specs.MemberSpec] = []
        for slot, member in enumerate(pattern["members"]):
            held = shape.is_held(slot)
            closers = resets.get(slot, [])
            if held:
                place = self._held(shape, slot, policy, owner or waiter, closers)
            else:
                place = self._leaf(member["leaf"], has_groups=bool(self.rule.amongs))
            inputs.append((place, _ARC_KINDS.get(policy, "queue") if held else "in", slot))
            repeat, followers = member["repeat"], member["followers"]
            members.append({"input": slot, "held": held, "slot": slot, "repeat": repeat, "followers": followers})
        absences = [self._inhibit(absence, inputs, {"owner": waiter} if waiter else {}) for absence in inhibiting]

        # A new event is tried in one of any slots that mirror each other. The views supply the other bindings.
        mirrored = {slot for name, slot in branch.views[0].items() if any(view[name] < slot for view in branch.views)}
        spec: specs.JoinSpec = {
            "order": pattern["order"],
            "tests": pattern["tests"],
            "zones": pattern["zones"],
            **self.clauses,
            "members": members,
            "absences": absences,
            "deadline": shape.deadline,
            "mirrored": sorted(mirrored),
        }
        label = labels.join(pattern, self._of_joins)
        if shape.lasts:
            return self._transition("wait", label, specs.WaitSpec(**spec, lasts=shape.lasts), inputs)
        return self._transition("join", label, spec, inputs)

    def _held(self, shape: Shape, slot: int, policy: str, owner: str | None, resets: list[Json]) -> str:
        """The place of a member whose events wait for later ones."""
        members = shape.pattern["members"]
        member = members[slot]
        spec: specs.PlaceSpec = {}
        if policy == "RECENT" and not member["repeat"]:
            same = [n for n in shape.beside(slot) if overlap(members[n]["leaf"]["type"], member["leaf"]["type"])]
            spec["latest"] = {"key": member["recent_key"], "zoned": member["zoned"], "spare": len(same)}
        if resets:
            keys = [self._key(reset["leaf"]) for reset in resets]
            spec["resets"] = self._digest(sorted(map(spelling, resets)), keys, self.rule.timezone)
        if owner is None and (most := shape.most(slot)):
            spec["most"] = most
        # A closed token stays while a held follower may lead back to it, and that depends on the whole branch.
        if owner or (spec and any(map(shape.is_held, member["followers"]))):
            keyed = self.rule.per, dict(self.rule.equal_key)
            spec["owner"] = self._digest(owner, shape.pattern, self.clauses, slot, *keyed)
        place = self._leaf(member["leaf"], spec)
        for reset in resets:
            inputs = [(place, "reset", 0), (self._leaf(reset["leaf"]), "in", 1)]
            tests = specs.ResetSpec(tests=reset["tests"], timezone=self.rule.timezone)
            self._transition("reset", "blocks", tests, inputs)
        return place

    def _inhibit(self, absence: Json, inputs: list[Input], holding: specs.PlaceSpec) -> specs.AbsenceSpec:
        """An absence as it is stored, with an inhibitor arc for each member of its blockers."""
        blockers: list[specs.PatternSpec] = []
        for blocker in absence["blockers"]:
            members: list[specs.MemberSpec] = []
            for member in blocker["members"]:
                members.append({"input": len(inputs), "slot": member["slot"]})
                inputs.append((self._leaf(member["leaf"], holding), "inhibit", len(inputs)))
            inner = [self._inhibit(nested, inputs, holding) for nested in blocker["absences"]]
            order, tests, zones = blocker["order"], blocker["tests"], blocker["zones"]
            blockers.append({"members": members, "order": order, "tests": tests, "zones": zones, "absences": inner})
        return specs.AbsenceSpec(
            after=absence["after"], before=absence["before"], strict=absence["strict"], blockers=blockers
        )

    def _leaf(self, leaf: Json, holding: specs.PlaceSpec | None = None, has_groups: bool = False) -> str:
        key = self._key(leaf)
        source = self._with_groups(leaf) if has_groups else self._source(leaf)
        spec: specs.SelectSpec = {"key": key, "tests": leaf["tests"], "timezone": self.rule.timezone}
        select = self._transition("select", labels.select(leaf, key), spec, [(source, "in", 0)])
        return self._output(select, "events", labels.source(leaf), holding)

    def _with_groups(self, leaf: Json) -> str:
        inputs = [(self._source(leaf), "in", 0)]
        for position, among in enumerate(self.rule.amongs, 1):
            spec = context.keep_spec(self.rule, among)
            keep = self._transition("keep", labels.keep(spec), spec, [(self._events(among.type), "in", 0)])
            self._output(keep, "latest", f"latest {among.type}", arc="state")
            inputs.append((self._output(keep, "neighbours", among.type), "all", position))
        groups = context.gather_spec(self.rule, leaf["tests"])
        return self._output(
            self._transition("gather", labels.gather(groups), groups, inputs), "grouped", labels.source(leaf)
        )

    def _events(self, kind: str) -> str:
        """Those of a type that the rule does not ignore, each with what it must know of its past."""
        events = digest("type", {"name": kind})
        self.net.places[events] = Node(events, "type", kind, {"name": kind})
        if kind not in self.rule.contexts:
            return events
        spec = context.recall_spec(self.rule, self.rule.contexts[kind])
        recall = self._transition("recall", labels.recall(spec), spec, [(events, "in", 0)])
        if spec["figures"] or spec["steps"]:
            self._output(recall, "past", f"earlier {kind}", arc="state")
        return self._output(recall, "recalled", kind)

    def _source(self, leaf: Json) -> str:
        events = self._events(leaf["type"])
        if "previous" in leaf and leaf["type"] not in self.rule.contexts:
            looking_back = specs.PreviousSpec(key=self._key(leaf), depth=leaf["previous"])
            precede = self._transition("precede", "link to the previous", looking_back, [(events, "in", 0)])
            self._output(precede, "previous", f"latest {leaf['type']}", arc="state")
            events = self._output(precede, "preceded", leaf["type"])
        via, inputs = leaf["via"], [(events, "in", 0)]
        if via is None:
            return events
        if "relation" in via:
            locate = self._transition("locate", f"{via['relation']} each zone", via, inputs)
            return self._output(locate, "zoned", labels.source(leaf))
        follow: specs.TrackSpec = {
            "margin": via["margin"],
            "if": via["if"],
            "condition": via["condition"],
            "key": self._key(leaf),
            "timezone": self.rule.timezone,
        }
        if "radius" in via:
            follow["radius"] = via["radius"]
        if self.rule.has_crossings and not via["condition"]:
            follow["crossings"] = True
        if "gap" in via:
            follow["gap"] = via["gap"]
        if isinstance(dwell := via["dwell"], list):
            follow["dwell"], dwell = dwell, 0
        track = self._transition("track", "follow tracks", follow, inputs)
        self._output(track, "track", f"{leaf['type']} tracks", arc="state")
        return self._output(track, "fence", labels.source(leaf), specs.FenceSpec(fence=via["fence"], dwell=dwell))

    def _key(self, leaf: Json) -> specs.KeySpec | None:
        paths = self.rule.per or self.rule.equal_key.get(leaf["type"])
        return {"paths": list(map(list, paths)), "per": bool(self.rule.per)} if paths else None

    def _digest(self, *values: Json) -> str:
        """One that keeps places apart. Rules that ignore different events must not close or consume each other's."""
        return digest(*values, *self._context)

    def _transition(self, kind: str, label: str, spec: Json, inputs: list[Input]) -> str:
        transition = digest(kind, spec, inputs)
        self.net.transitions[transition] = Node(transition, kind, label, spec)
        self.net.arcs.update(Arc(place, transition, arc, position) for place, arc, position in inputs)
        return transition

    def _output(self, transition: str, kind: str, label: str, spec: Json = None, arc: str = "out") -> str:
        place = digest(kind, spec or {}, transition)
        self.net.places[place] = Node(place, kind, label, spec or {})
        self.net.arcs.add(Arc(place, transition, arc))
        return place
