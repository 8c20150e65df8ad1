"""The interpreter's settings in a command that reads or detects many events. A library must leave them alone."""

import gc
import sys


def tune_interpreter() -> None:
    gc.freeze()  # What has been imported stays, and need not be gone through again, not even on the way out.
    gc.set_threshold(200_000, 20, 100)  # Rows and tokens are many and hold no cycles, so collections find nothing.
    sys.setswitchinterval(0.001)  # A thread that talks to the server waits this long for its turn after each reply.
