"""The program that installs conda packages: `python download.py PREFIX CACHE CHANNEL SPEC...`.

It is a process of its own so that Ctrl-C ends it at once, and so that the caller's memory, umask and event loop are
left alone. Progress goes to standard error, and the cause of a failure to standard output.
"""

import asyncio
import signal
import sys
from pathlib import Path

import rattler


async def install(prefix: str, cache: str, channel: str, *specs: str) -> None:
    records = await rattler.solve(
        [channel],
        specs,
        gateway=rattler.Gateway(cache_dir=Path(cache, "index"), show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"Downloading {len(records)} packages, {megabytes:.0f} MB", file=sys.stderr)
    await rattler.install(records, prefix, cache_dir=Path(cache, "packages"), show_progress=True)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        asyncio.run(install(*sys.argv[1:]))
    except Exception as error:  # rattler's errors share no narrower base class.
        print(error)
        sys.exit(1)
