"""The folder of each release, and the files in it."""

import gzip
import json
from pathlib import Path

HOME = Path(__file__).parent
RELEASES = sorted(HOME.glob("format_*"))


def read(path):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return json.loads(data) if ".json" in path.suffixes else data.decode()


def write(path, content):
    is_packed = path.suffix == ".gz"
    text = json.dumps(content, indent=None if is_packed else 1) + "\n" if ".json" in path.suffixes else content
    path.write_bytes(gzip.compress(text.encode(), mtime=0) if is_packed else text.encode())
