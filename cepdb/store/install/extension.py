"""The files that make `CREATE EXTENSION cepdb` work, generated from the same script as `install`."""

from pathlib import Path

from cepdb.store.install import schema, sources

_CONTROL = """\
comment = 'Composite event detection for PostGIS'
default_version = '{release}'
requires = 'postgis'
encoding = 'UTF8'
superuser = false
relocatable = false
# The script makes the schema cepdb, so that it belongs to the extension, and DROP EXTENSION sees the watches in it.
schema = pg_catalog
"""


def write(directory: Path) -> list[Path]:
    """Write the control and script files, and return their paths.

    An update goes through the version `any`. So each release needs one step there, and one from there to itself.
    """
    release = sources.release()
    script = schema.script(as_extension=True) + sources.template("extension")
    files = {
        "cepdb.control": _CONTROL.format(release=release),
        f"cepdb--{release}.sql": script,
        f"cepdb--any--{release}.sql": script,
        f"cepdb--{release}--any.sql": "-- The next step does the whole update.\n",
    }
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (directory / name).write_text(text, encoding="utf-8")
    return [directory / name for name in files]
