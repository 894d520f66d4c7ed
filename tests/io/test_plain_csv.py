"""The quick way of writing CSV gives what the careful way gives."""

import io

from hypothesis import given
from hypothesis import strategies as st

from gpucomp.io import tables

TEXT = st.text('ab =+-@,"\t\r\n%é', max_size=3)
NUMBER = st.integers(-(10**8), 10**8) | st.floats() | st.floats(-2, 2) | st.booleans()


@given(st.lists(st.tuples(TEXT, NUMBER, TEXT), max_size=3))
def test_plain_rows_are_written_as_cell_by_cell(monkeypatch, rows):
    table, quick, careful = tables.Table("abc", rows, "a"), io.StringIO(), io.StringIO()
    table.print(quick)
    with monkeypatch.context() as patch:
        patch.setattr(tables, "_plain_csv", lambda rows: None)
        table.print(careful)
    assert quick.getvalue() == careful.getvalue()
