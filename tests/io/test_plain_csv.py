"""The quick way of writing CSV gives what the careful way gives."""

import io

from hypothesis import given
from hypothesis import strategies as st

from gpucomp.io import tables

TEXT = st.text('ab =+-@,"\t\r\n%é', max_size=3)
NUMBER = st.integers(-(10**8), 10**8) | st.floats() | st.floats(-2, 2) | st.booleans()


@given(st.lists(st.tuples(TEXT, NUMBER, TEXT), max_size=3))
def test_plain_rows_are_written_as_cell_by_cell(rows):
    quick, careful, needs_quotes = io.StringIO(), io.StringIO(), ("a,b", 0, "")
    tables.Table("abc", rows, "a").print(quick)
    tables.Table("abc", [*rows, needs_quotes], "a").print(careful)
    assert quick.getvalue() + '"a,b",0,\n' == careful.getvalue()
