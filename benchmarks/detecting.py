"""Times one checkout's `cepdb.detect` from a frame to a frame: `python detecting.py JOB`, with it on PYTHONPATH.

JOB is a pickle of a rule, its events and its zones. It prints the seconds, the number of matches and their checksum.
"""

import gc
import pickle
import sys
import zlib
from pathlib import Path
from time import perf_counter

import cepdb


def main(job: Path) -> None:
    rule, events, zones = pickle.loads(job.read_bytes())
    # A program pays for imports and the parser only once.
    cepdb.detect(rule, events[:100], zones=zones[:1], as_frame=True)
    gc.collect()
    started = perf_counter()
    found = cepdb.detect(rule, events, zones=zones, as_frame=True)
    seconds = perf_counter() - started
    matches = zip(map(str, found.ended_at), map(list, found.event_ids), strict=True)
    print(seconds, len(found), sum(zlib.crc32(repr(match).encode()) for match in matches))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
