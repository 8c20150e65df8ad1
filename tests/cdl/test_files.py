import subprocess
import sys
from pathlib import Path

import pytest

from cepdb.cdl import CdlError, compile_file, compile_rule
from cepdb.errors import CepdbError
from cepdb.rulefile import read_rules


def check(path):
    return subprocess.run([sys.executable, "-m", "cepdb", "check", path], capture_output=True, text=True)


def test_each_rule_of_a_file_keeps_its_own_text_and_follows_those_it_uses():
    sources = ["RULE top EVENT (min_gap g) WHERE g.v > 5", "min-gap = ORDER(at-risk, B)", "'At Risk' = A"]
    rules = compile_file("-- three rules\n" + "\n".join(sources) + ";\n", "rules.cdl")
    assert [(rule.name, rule.source) for rule in rules] == list(
        zip(["At Risk", "min-gap", "top"], sources[::-1], strict=True)
    )
    assert [compile_rule(rule.source, rule.name) for rule in rules] == rules


@pytest.mark.parametrize(
    ("text", "words"),
    [("a_b = X\nA-B = Y", "already a rule named"), ("a = b; b = a", "cycle"), ("EVENT A\nEVENT B", "needs a name")],
)
def test_rules_that_cannot_stand_together_are_refused(text, words):
    with pytest.raises(CdlError, match=rf"rules.cdl:\d+:\d+: .*{words}"):
        compile_file(text, "rules.cdl")


def test_a_definition_holds_one_rule_and_its_given_name_wins():
    assert compile_rule("RULE other EVENT A", "given").name == "given"
    with pytest.raises(CdlError, match="second rule"):
        compile_rule("x = A y = B", "given")


def test_a_folder_is_read_in_dependency_order_with_files_naming_their_rules(tmp_path):
    (tmp_path / "alarm.cdl").write_bytes(b"\xef\xbb\xbfEVENT (TRESPASS t)\r\nTODO alert\r\n")
    (tmp_path / "trespass.CDL").write_text("EVENT ENTER(PING p, ZONE z) PER id")
    (tmp_path / "._alarm.cdl").write_bytes(b"\x00\xff")
    (tmp_path / "notes.txt").write_text("not a rule")
    assert [rule.name for rule in read_rules(tmp_path)] == ["trespass", "alarm"]


@pytest.mark.parametrize(("content", "words"), [(b"a = B", "both have a rule named"), (b"EVENT \xe9", "not UTF-8")])
def test_a_bad_file_in_a_folder_is_named(tmp_path, content, words):
    (tmp_path / "a.cdl").write_text("EVENT X")
    (tmp_path / "b.cdl").write_bytes(content)
    with pytest.raises(CepdbError, match=f"b.cdl.*{words}"):
        read_rules(tmp_path)


def test_check_passes_a_rule_and_warns_on_standard_error(tmp_path):
    (tmp_path / "pair.cdl").write_text("EVENT ORDER(A, B)")
    done = check(tmp_path)
    assert (done.returncode, done.stdout) == (0, "pair: ok\n")
    assert done.stderr.startswith("pair: warning:")


def test_check_fails_on_a_mistake_with_its_place_and_no_traceback(tmp_path):
    (tmp_path / "bad.cdl").write_text("EVENT (A a)\nWITHIN 5 m")
    done = check(tmp_path / "bad.cdl")
    assert done.returncode == 1
    assert done.stderr.startswith(f"{tmp_path / 'bad.cdl'}:2:8: ")


def test_check_reports_each_broken_file_of_a_folder(tmp_path):
    for name, content in {"a.cdl": b"EVENT (A", "b.cdl": b"EVENT \xe9", "c.cdl": b"EVENT X WITHIN 5"}.items():
        (tmp_path / name).write_bytes(content)
    done = check(tmp_path)
    assert done.returncode == 1
    for words in ("a.cdl:1:7", "b.cdl is not UTF-8", "c.cdl:1:16"):
        assert words in done.stderr


def test_the_alembic_examples_rules_get_no_warning():
    rules = read_rules(Path(__file__).parents[2] / "examples/alembic-project/rules")
    assert {rule.name: rule.warnings for rule in rules} == {"left_depot": (), "left_twice": ()}
