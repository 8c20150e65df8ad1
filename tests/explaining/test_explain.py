import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pygraphviz
import pytest

import cepdb
from cepdb.cdl import compile_file
from cepdb.explanation import explain

SVG = "{http://www.w3.org/2000/svg}"
PNML = "{http://www.pnml.org/version-2009/grammar/pnml}"
PAIR = "EVENT ORDER(A a, !C, B b) WHERE a.v > 5 PER k WITHIN 1 min"


def explained(text):
    """The file's rule named r."""
    rules = compile_file(text, "r")
    return explain([rule for rule in rules if rule.name == "r"], rules)[0]


def groups(svg):
    return {group.get("id"): group for group in ElementTree.fromstring(svg).iter(f"{SVG}g")}


def test_a_file_is_explained_without_a_database(cli, tmp_path):
    (tmp_path / "e4.cdl").write_text("E4=OR(E1, NE(E2,E3)) POLICY RECENT")
    done = cli("explain", tmp_path / "e4.cdl", env={"CEPDB_HOME": str(tmp_path / "home")}, check=True)
    for words in ("Rule E4", "north-east", "Simplified", "latest few events", "has no key", "NE(e1, e2)"):
        assert words in done.stdout
    assert not (tmp_path / "home").exists()


def test_text_is_drawn_as_svg(cli):
    svg = cli("explain", PAIR, "--format", "svg", check=True).stdout
    assert any("arc-reset" in group.get("class") for group in groups(svg).values())


def test_a_name_is_looked_up_in_the_database(cli, client, dsn):
    client.define_rule("left_open", PAIR)
    assert "split among shards, by k" in cli("explain", "Left-Open", "--dsn", dsn, check=True).stdout
    done = cli("explain", "left_opn", "--dsn", dsn)
    assert (done.returncode, done.stderr) == (1, 'cepdb: there is no rule named "left_opn"; did you mean left_open?\n')


def test_the_drawing_has_the_ids_of_the_stored_net_and_marks_what_is_shared(cli, client, dsn, db):
    client.define_rule("one", PAIR)
    client.define_rule("twin", "EVENT ORDER(A x, !C, B y) WHERE 5 < x.v PER k WITHIN 60 s")
    client.define_rule("other", "EVENT (A a) WHERE a.v = 1")
    cli("worker", "--drain", "--dsn", dsn, check=True)
    stored = db.execute(
        "SELECT 'place-' || id, cardinality(rules) > 1 FROM cepdb.places WHERE 'one' = ANY (rules) UNION ALL "
        "SELECT 'transition-' || id, cardinality(rules) > 1 FROM cepdb.transitions WHERE 'one' = ANY (rules)"
    ).fetchall()
    explanation, place = client.explain("one"), stored[0][0]
    drawn = groups(explanation.svg({place.removeprefix("place-"): 1234}))

    classes = {name: group.get("class").split() for name, group in drawn.items()}
    assert {name: "shared" in own for name, own in classes.items() if "node" in own} == dict(stored)
    assert "● 1,234" in "".join(drawn[place].itertext())
    assert explanation.shared == [
        "With twin it shares its whole net but the final transition.",
        "With other it shares only the events of A.",
    ]


def test_unsaved_text_is_explained_beside_the_rules_of_the_database(client):
    client.define_rule("one", PAIR)
    assert "With one" in client.explain(cdl=PAIR).shared[0]
    assert client.explain("one", cdl=PAIR).shared == []
    assert "unbounded" in client.explain(cdl="EVENT ORDER(A, B)").warnings[0]
    for mistake in ("EVENT (A a) WHERE b.v = 1", ""):
        with pytest.raises(cepdb.CdlError):
            client.explain(cdl=mistake)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("EVENT (A a) && (B b) WHERE a.k = b.k WITHIN 1 s", "can be split among shards, by k"),
        ("EVENT A && B WITHIN 1 s", "it has no key"),
        ("EVENT (A a) PER k QUIET 1 h BY a.v", "it has a QUIET that reaches across keys"),
        ("EVENT (A a) PER k EPISODE BY a.v GAP 1 h", "it has episodes that gather across keys"),
        ("EVENT (A a) PER k EPISODE BY a.k, a.v GAP 1 h", "can be split among shards, by k"),
        ("RULE s EVENT A RULE r EVENT ORDER(s, B) PER k WITHIN 1 s", "together with s, which has no key"),
        ("RULE r EVENT A PER k RULE s EVENT ORDER(r, B) PER j WITHIN 1 s", "do not all have the same PER"),
    ],
)
def test_it_says_whether_a_rule_can_be_split(text, words):
    assert words in explained(text).splitting


@pytest.mark.parametrize("text", ["</svg><script>", '"];x[URL="y', r"\N\n\\", "&lt;&amp;", "<b>é港</b>", "]]>"])
def test_a_users_text_stays_text(text):
    explanation = explained(f"EVENT (A a) WHERE a.v = '{text}'")
    svg = ElementTree.fromstring(explanation.svg())
    assert any(text in element.text for element in svg.iter(f"{SVG}text"))
    assert {element.tag.removeprefix(SVG) for element in svg.iter()} <= {
        "svg",
        "g",
        "text",
        "ellipse",
        "polygon",
        "path",
    }
    assert len(pygraphviz.AGraph(string=explanation.dot()).nodes()) == 8
    assert any(text in element.text for element in ElementTree.fromstring(explanation.pnml()).iter(f"{PNML}text"))


def test_control_characters_are_spelled_out():
    explanation = explained("EVENT (A a) WHERE a.v = '\x1b[2J\x01'")
    for output in (explanation.text(), explanation.svg(), explanation.dot(), explanation.pnml()):
        assert "x1b" in output
        assert "\x1b" not in output


def test_pnml_arcs_each_join_a_place_and_a_transition_once():
    net = ElementTree.fromstring(explained("EVENT ENTER(A a, ZONE z) && (B b) && (B c) && !C PER k WITHIN 1 s").pnml())
    places, transitions = ({node.get("id") for node in net.iter(PNML + tag)} for tag in ("place", "transition"))
    arcs = [(arc.get("source"), arc.get("target")) for arc in net.iter(f"{PNML}arc")]
    assert len(set(arcs)) == len(arcs)
    assert all({*arc} & places and {*arc} & transitions for arc in arcs)
    assert {end for arc in arcs for end in arc} == places | transitions
    assert [weight[0].text for weight in net.iter(f"{PNML}inscription")] == ["2"]
    assert "inhibit" in [kind.text for kind in net.iter(f"{PNML}kind")]


def test_drawing_without_graphviz_names_the_packages_that_the_image_installs(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(cepdb.CepdbError, match="Graphviz cannot be loaded") as refusal:
        explained(PAIR).svg()
    packages = re.search(r"install (lib.*?)\. ", str(refusal.value))[1]
    assert packages in (Path(__file__).parents[2] / "docker" / "Dockerfile").read_text()
