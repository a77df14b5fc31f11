"""A CSV as spreadsheets save it reads as the clean one does, or is refused with the cause."""

import pandas as pd
import pytest

from bayescheck.common.errors import InputError
from bayescheck.data.reading import read_table

CLEAN = "site,day,y\nZürich,2021-03-14,1.5\nBern,2021-04-02,1200.25\nBern,2021-04-03,\n"


def read(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "rows.csv").write_bytes(text.encode(encoding))
    return read_table(path)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Trial results,,\n,,\n" + CLEAN + ",,\n",
        "sep=;\nsite;day;y\nZürich;14.03.2021;1,5\nBern;02.04.2021;1.200,25\nBern;03.04.2021;NA\n",
        'site, day, y,\nZürich ,3/14/2021,1.5,\nBern,4/2/2021,"1,200.25",\nBern,4/3/2021,#N/A,\n',
    ],
)
def test_spreadsheet_forms_give_the_same_table(tmp_path, text):
    table = read(tmp_path, text)
    assert list(table) == ["site", "day", "y"]
    assert list(table.site) == ["Zürich", "Bern", "Bern"]
    assert list(table.day) == list(pd.to_datetime(["2021-03-14", "2021-04-02", "2021-04-03"]))
    assert list(table.y.fillna(-1)) == [1.5, 1200.25, -1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("day,y\n01/02/2024,1\n03/02/2024,2\n", "day or the month first"),
        ("x;y\n1,234;1\n2,500;2\n", "could be 1234 or 1.234"),
        ("x,y\n1,2\n1,5,2\n3,4\n", "line 3 has 3 cells"),
        ("x,x\n1,2\n", "more than one column named x"),
        ("x\n" + "\n".join(map(str, range(20))) + "\n<5\n", "line 22 has '<5'"),
        ("", "column names"),
    ],
)
def test_a_doubtful_file_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_other_encodings_are_refused(tmp_path):
    with pytest.raises(InputError, match="UTF-8"):
        read(tmp_path, CLEAN, "cp1252")


def test_parquet_keeps_its_types(tmp_path):
    (table := read(tmp_path, CLEAN)).to_parquet(path := tmp_path / "rows.parquet")
    pd.testing.assert_frame_equal(read_table(path), table)
