"""Events and zones from files, as people have them.

Each format's module turns a file into records. `events` and `zones` give the records their meaning.
"""

from cepdb.files.events import EventFile
from cepdb.files.options import ReadOptions

__all__ = ["EventFile", "ReadOptions"]
