"""Times one checkout's engine on a pickled feed: `python feeding.py RULE FEED BATCH`, with it on PYTHONPATH.

It prints the seconds of CPU, the number of matches and their checksum. It uses only what the release's engine has too.
"""

import gc
import pickle
import sys
import zlib
from pathlib import Path
from time import process_time
from typing import Any

from cepdb import engine
from cepdb.cdl import compile_rule
from cepdb.net import build
from cepdb.space import space_for


def main(rule: str, feed: Path, size: int) -> None:
    rows, shapes = pickle.loads(feed.read_bytes())
    space, net = space_for(plane=False), build(compile_rule(rule, "rule"))
    geoms = space.read([shape for _, shape in shapes])
    zones = [engine.Zone(n + 1, n + 1, name, geoms[n], {}) for n, (name, _) in enumerate(shapes)]
    running = engine.Engine(net, [engine.Version(0, next(reversed(net.transitions)))], engine.Zones(space, zones))
    running.begin(rows[0][0])
    gc.freeze()
    gc.set_threshold(200_000, 20, 100)  # As in a worker.
    seconds, count, checksum = 0.0, 0, 0
    for start in range(0, len(rows), size):
        times, types, keys, points = zip(*rows[start : start + size], strict=True)
        ids = list(range(start + 1, start + len(times) + 1))
        if hasattr(engine.Events, "is_narrow"):  # Each is given its events as its worker gives them.
            given: Any = times, ids, [0] * len(ids), types, [{"id": key} for key in keys], points, (), True
        else:
            given = times, ids, 0, types, {"id": keys}, points
        events = engine.Events(*given)
        started = process_time()
        found = [match for matches in running.feed(events) for match in matches]
        seconds += process_time() - started
        found = [match for match in found if getattr(match, "listed", True)]  # The release's episodes add others.
        count += len(found)
        checksum += sum(zlib.crc32(repr((match.ended, match.parts)).encode()) for match in found)
    print(seconds, count, checksum)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
