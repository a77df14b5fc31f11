"""The report in each of its formats, and in a real browser."""

import base64
import html
import json
import re
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jsonschema
import matplotlib as mpl
import numpy as np
import pytest
from fits import REFERENCE, ROOT, normal_mean, tree
from playwright.sync_api import sync_playwright

import bayescheck as bc

NAMES = ["<script>alert(1)", "a|b", "$x_$", "theta[red]", "**b** é"]
SCHEMA = json.loads((ROOT / "bayescheck/report/schema.json").read_text())


@pytest.fixture(scope="module")
def broken():
    return bc.audit(*normal_mean(np.random.default_rng(0).standard_t(2, 200)), "quick")


@pytest.fixture(scope="module")
def odd_names():
    apart = np.random.default_rng(0).normal(size=400) + np.repeat([0, 5], 200)
    return bc.audit(tree(posterior=dict.fromkeys(NAMES, apart) | {"\x1b[2J": apart}))


@pytest.fixture(scope="module")
def wide():
    return bc.audit(
        tree(
            posterior={"a_rather_long_name" * 3: np.random.default_rng(0).normal(size=(800, 5000))}
        )
    )


def test_json_is_strict_follows_its_schema_and_reopens_whole(broken, odd_names, tmp_path):
    for report in (broken, odd_names):
        stored = json.loads(report.to_json(tmp_path / "out.json"), parse_constant=pytest.fail)
        jsonschema.validate(stored, SCHEMA)
        assert bc.Report.from_json(tmp_path / "out.json") == report


def test_a_saved_report_of_version_2_opens_whole():
    path = REFERENCE / "report-2.json"
    report = bc.Report.from_json(path)
    assert json.loads(report.to_json()) == json.loads(path.read_text())
    assert report.findings[0].remedy == bc.Remedy("term", "y", ("x",))


def test_a_saved_report_of_version_1_opens_whole():
    path = REFERENCE / "report-1.json"
    report, stored = bc.Report.from_json(path), json.loads(path.read_text())
    again = json.loads(report.to_json())
    jsonschema.validate(again, SCHEMA)
    for holder in (again, *again["sections"]):
        holder["findings"] = [
            {key: finding[key] for key in stored["findings"][0]} for finding in holder["findings"]
        ]
    assert again == stored | {"schema_version": 2}
    assert report.findings[0].message in html.unescape(report.to_html())


@pytest.mark.parametrize(
    ("text", "cause"), [('{"schema_version": 9}', "upgrade"), ("{}", "lacks"), ("[", "report")]
)
def test_other_json_is_refused(tmp_path, text, cause):
    (tmp_path / "out.json").write_text(text)
    with pytest.raises(bc.InputError, match=cause):
        bc.Report.from_json(tmp_path / "out.json")


def test_names_stay_text_in_the_terminal_markdown_and_plots(odd_names):
    plots = re.findall(r"base64,([^\"]+)", odd_names.to_html())
    drawn = html.unescape(" ".join(base64.b64decode(plot).decode() for plot in plots))
    markdown = odd_names.to_markdown()
    for name in NAMES:
        assert name in " ".join(repr(odd_names).split())
        assert name in drawn
        assert name not in markdown
        assert name in html.unescape(re.sub(r"\\(.)", r"\1", markdown))
    assert "\x1b" not in repr(odd_names) + markdown
    assert "<script" not in odd_names._repr_html_()


def test_the_methods_cover_only_what_ran(broken, odd_names):
    assert "power-scaling" in broken.methods
    assert "power-scaling" not in odd_names.methods
    assert "Kallioinen et al., 2024. Detecting" in broken.to_markdown()


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not installed.")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.mark.parametrize("width", [360, 1200])
@pytest.mark.parametrize("name", ["broken", "odd_names", "wide"])
def test_in_a_browser(browser, request, tmp_path, name, width):
    report, path, events = request.getfixturevalue(name), tmp_path / "report.html", []
    report.to_html(path)
    assert path.stat().st_size < 3e6
    page = browser.new_page(viewport={"width": width, "height": 740})
    for event in ("request", "dialog", "pageerror", "console"):
        page.on(event, events.append)
    page.goto(path.as_uri())
    assert [event.url for event in events] == [path.as_uri()]
    assert report.verdict.upper() in page.inner_text("h1")
    assert page.locator(".advice").first.bounding_box()["y"] < 700
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert name != "odd_names" or all(text in page.inner_text("main") for text in NAMES)
    assert 1 < page.pdf().count(b"/Type /Page\n") < 12


def test_threads_draw_the_same_page_and_set_no_global(odd_names, monkeypatch):
    page, filters, changed = odd_names.to_html(), warnings.filters[:], []
    monkeypatch.setattr(mpl.RcParams, "__setitem__", lambda _, key, value: changed.append(key))
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: odd_names.to_html(), range(3))) == {page}
    assert changed == []
    assert warnings.filters == filters


@pytest.mark.parametrize("form", ["to_html", "to_markdown", "to_json"])
def test_an_earlier_report_or_an_empty_file_is_replaced(odd_names, tmp_path, form):
    path, small = tmp_path / "out", replace(odd_names, sections=[])
    path.touch()
    getattr(replace(small, title="<b>\n# Old"), form)(path)
    assert small.to_json(path) == path.read_text()


@pytest.mark.parametrize(
    "content",
    [
        (REFERENCE / "files/numpyro.nc").read_bytes(),
        (REFERENCE / "files/arviz-0.23.json").read_bytes(),
        (REFERENCE / "files/cmdstan/mean_1.csv").read_bytes(),
        b"# This should PASS\n\nmodel = build()\n",
        b'{"N": 2, "y": [1, 2]}',
        b"1.5\n",
        b"sex\nf\nm\n",
        b'{"format": "bayescheck checkpoint", "version": 1, "run": {}}\n',
    ],
    ids=["netCDF", "ArviZ", "CmdStan", "model", "JSON data", "number", "column", "checkpoint"],
)
def test_no_other_file_is_replaced(odd_names, tmp_path, content):
    path, small = tmp_path / "report.json", replace(odd_names, sections=[])
    path.write_bytes(content)
    for write in (small.to_html, small.to_markdown, small.to_json):
        with pytest.raises(bc.InputError, match="overwrite"):
            write(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("version", [2, 3])
def test_no_report_lands_in_a_zarr_store(odd_names, tmp_path, version):
    tree(posterior={"a": np.ones(4)}).to_zarr(
        tmp_path / "store", zarr_format=version, consolidated=False
    )
    (tmp_path / "link").symlink_to(tmp_path / "store/posterior")
    for path in ("store/new.json", "link/a/new.json"):
        with pytest.raises(bc.InputError, match="Zarr store"):
            odd_names.to_json(tmp_path / path)
