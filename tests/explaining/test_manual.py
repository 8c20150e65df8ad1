"""The examples in docs/explaining.md."""

import re
import shlex
from pathlib import Path

from click.testing import CliRunner

from cepdb.cli import cli

PAGE = (Path(__file__).parents[2] / "docs" / "explaining.md").read_text(encoding="utf-8")


def test_the_pages_examples_run_in_order_and_print_what_it_shows(dsn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CEPDB_DSN", dsn)
    sessions = "".join(re.findall(r"```console\n(.*?)```", PAGE, re.DOTALL))
    for example in re.split(r"^\$ ", sessions, flags=re.MULTILINE)[1:]:
        line, _, shown = example.partition("\n")
        command, _, file = line.partition(" > ")
        program, *arguments = shlex.split(command)
        printed = arguments[0] if program == "echo" else run(arguments)
        if file:
            assert Path(file).write_text(printed, encoding="utf-8")
        else:
            assert printed == shown
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(example, {"dsn": dsn})


def run(arguments):
    done = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return done.stdout
