"""Every kind of node that runs, by the name under which it is stored."""

from cepdb.engine.operator import Operator
from cepdb.engine.operators.context.gather import Gather
from cepdb.engine.operators.context.keep import Keep
from cepdb.engine.operators.context.recall import Recall
from cepdb.engine.operators.episode.episodes import Episodes
from cepdb.engine.operators.join.join import Join
from cepdb.engine.operators.join.wait import Wait
from cepdb.engine.operators.locate import Locate
from cepdb.engine.operators.pattern.measure import Measure
from cepdb.engine.operators.pattern.recognize import Recognize
from cepdb.engine.operators.place import Place, Reset
from cepdb.engine.operators.policy import Policy
from cepdb.engine.operators.precede import Precede
from cepdb.engine.operators.report import Report
from cepdb.engine.operators.select import Select
from cepdb.engine.operators.silence import Silence
from cepdb.engine.operators.source import Outlet, TypeSource
from cepdb.engine.operators.track.track import Fence, Track

KINDS: dict[str, type[Operator]] = {
    "type": TypeSource,
    "precede": Precede,
    "preceded": Outlet,
    "recall": Recall,
    "recalled": Outlet,
    "keep": Keep,
    "gather": Gather,
    "grouped": Outlet,
    "locate": Locate,
    "zoned": Outlet,
    "track": Track,
    "fence": Fence,
    "select": Select,
    "events": Place,
    "reset": Reset,
    "join": Join,
    "wait": Wait,
    "choose": Policy,
    "silence": Silence,
    "report": Report,
    "episode": Episodes,
    "recognize": Recognize,
    "measure": Measure,
}
