"""--data and --kind on the command line."""

import json

import pandas as pd
import pytest
from fits import normal_mean

from bayescheck.cli import main


@pytest.fixture
def files(tmp_path):
    fit = normal_mean(draws=400)[0]
    fit.to_netcdf(tmp_path / "fit.nc")
    table = pd.DataFrame({"y": fit["observed_data"]["y"], "age": [31, 35, 48] * 10})
    table.to_csv(tmp_path / "rows.txt", sep=";", decimal=",", index=False)
    return ["audit", str(tmp_path / "fit.nc"), "--data", str(tmp_path / "rows.txt")]


def test_the_report_lists_a_column_as_the_kind_given(files, tmp_path):
    main([*files, "--kind", "age=group", "--json", str(saved := tmp_path / "report.json")])
    (section,) = (s for s in json.loads(saved.read_text())["sections"] if s["key"] == "columns")
    assert ["age", "group", "no", "yes"] in section["table"]["rows"]


def test_the_table_is_never_overwritten(files, tmp_path):
    before = (tmp_path / "rows.txt").read_bytes()
    assert main([*files, "-o", files[-1]]) == 2
    assert (tmp_path / "rows.txt").read_bytes() == before


def test_an_unknown_kind_is_refused(files, capsys):
    assert main([*files, "--kind", "age=number"]) == 2
    assert "measurement" in capsys.readouterr().err
