"""The interpreter's settings in a command that reads or detects many events. A library must leave them alone."""

import gc
import sys

_KEPT_BYTES = 4_000_000
"""glibc raises its mmap and trim thresholds to suit the largest block that has been freed. Until then it hands each
batch's arrays back to the system, and must fault them in again."""


def collect_seldom() -> None:
    gc.set_threshold(200_000, 20, 100)  # Modules, rows and tokens are many, and collections find nothing among them.


def tune_interpreter() -> None:
    gc.freeze()  # What has been imported stays, and need not be gone through again, not even on the way out.
    collect_seldom()
    bytes(_KEPT_BYTES)
    sys.setswitchinterval(0.001)  # A thread that talks to the server waits this long for its turn after each reply.
