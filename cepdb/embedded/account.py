"""Whom the server runs as, and who can reach its files.

PostgreSQL refuses to run as root, so root's server runs as `nobody`. Other programs run as `nobody` too. To keep
them out, the server also gets a group that no account has, and only that group may enter its directories.
"""

import os
import pwd
import stat
import subprocess
from pathlib import Path
from typing import Any

from cepdb.errors import CepdbError

# In the range that Debian and systemd never allocate, and low enough to exist in a rootless container.
_GROUP = 65432


def is_root() -> bool:
    return os.geteuid() == 0


def process_options() -> dict[str, Any]:
    """Arguments for `subprocess` that run a program as the server, free of the caller's PG* and PROJ_* variables."""
    options: dict[str, Any] = {"cwd": "/", "env": {"PATH": os.defpath, "TZ": "UTC"}, "stdin": subprocess.DEVNULL}
    if is_root():
        options |= {"user": "nobody", "group": _GROUP, "extra_groups": []}
    return options


def make_reachable(directory: Path) -> None:
    """Create a directory that the server can enter, or say which one is in its way."""
    if not is_root():
        directory.mkdir(parents=True, exist_ok=True)
        return
    for step in [*reversed(directory.parents), directory]:
        step.mkdir(exist_ok=True)
        if _server_can_enter(step):
            continue
        # Opening an empty directory, such as one just made here or by mktemp, exposes nothing.
        if any(step.iterdir()):
            raise CepdbError(
                f"PostgreSQL will not run as root, and the user nobody, who runs it instead, may not enter {step}. "
                "Set CEPDB_HOME to a directory outside it, or use --dsn."
            )
        step.chmod(step.stat().st_mode | stat.S_IXOTH)


def make_private(directory: Path) -> None:
    """Create a directory that only this user and the server can enter and write in."""
    directory.mkdir(mode=0o700, exist_ok=True)
    if not is_ours(directory):
        raise CepdbError(f"{directory} is a link or belongs to another user, so the embedded server cannot use it.")
    if is_root():
        os.chown(directory, 0, _GROUP)
    directory.chmod(0o770 if is_root() else 0o700)


def is_ours(directory: Path) -> bool:
    """Whether this is a real directory of this user's, and not something that another left under its name."""
    return directory.is_dir() and not directory.is_symlink() and directory.stat().st_uid == os.geteuid()


def _server_can_enter(directory: Path) -> bool:
    try:
        pwd.getpwnam("nobody")
    except KeyError:
        raise CepdbError(
            "PostgreSQL will not run as root, and there is no user nobody. Run as an ordinary user, or use --dsn."
        ) from None
    return subprocess.run(["test", "-x", directory], check=False, **process_options()).returncode == 0
