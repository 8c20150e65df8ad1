"""Lookups from files, as spreadsheets save them."""

import pytest

from cepdb.files import ReadOptions
from cepdb.files.lookups import LookupFile


@pytest.mark.parametrize("label", ["Total", "Grand Total", "TOTAL:", "Summe", "Gesamtergebnis"])
def test_a_row_of_totals_is_reported_and_changes_no_other_row(tmp_path, label):
    (path := tmp_path / "a.csv").write_text(f"boat,tons\nAnna,30\nTotality,45\n{label},75\n")
    lookup = LookupFile("boats", path, None, ReadOptions())
    assert [(key, attrs["tons"]) for key, attrs, _ in lookup] == [("Anna", 30), ("Totality", 45), (label, 75)]
    assert lookup.origin.notes == [f"{path}: line 4 is read as a row. If {label!r} sums up the others, delete it"]
