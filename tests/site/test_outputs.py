"""Drive tables, figures and widgets on a small page of their own, opened from disk."""

import re
from unittest.mock import patch

import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter
from marks import thorough_but
from playwright.sync_api import expect

import shrinkage as sk
from shrinkage_book.pages import display, plots, sources, widgets
from shrinkage_book.pages.markup import html_of

MEASURES = {
    "abdomen_cm": [("Abdomen (cm)", 1), ("Abdomen (in)", 2.54)],
    "weight_lbs": [("Weight (kg)", 2.20462), ("Weight (lb)", 1)],
    "wrist_cm": [("Wrist (cm)", 1), ("Wrist (in)", 2.54)],
}
PASSED = pd.Series(
    {"r_hat": 1.002, "ess_bulk": 900.0, "ess_tail": 800.0, "divergences": 0, "draws": 4000}
    | {"converged": True},
    dtype=object,
)
FAILED = pd.Series(PASSED.to_dict() | {"divergences": 31, "converged": False}, dtype=object)


def page_of(path, show):
    """Write what ``show`` displays as a page with the site's styles and script."""
    parts = []

    def record(data, metadata=None, raw=False):
        bundle = data if raw else {"text/html": f"<p>{data.data}</p>"}
        html = html_of({"data": bundle, "metadata": metadata or {}})
        if html is None:
            html = bundle["text/html"]
        parts.append(f'<div class="text_html">{html}</div>')

    with patch.object(display, "display", record), patch.object(widgets, "display", record):
        show()
    static = (sources.ROOT / "book/_static").as_uri()
    path.write_text(
        f'<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="{static}/outputs.css">'
        f'<script src="{static}/widgets.js"></script>'
        f'<body class="cell_output" style="margin: 16px">{"".join(parts)}',
        "utf-8",
    )
    return path.as_uri()


def draw(slope, level):
    figure, axes = plots.panels(2)
    for ax in axes:
        ax.plot([level, level + slope])
        ax.set_ylim(0, 9)
    return figure


@pytest.fixture(scope="module")
def fit():
    men = sk.datasets.body_fat(corrected=True)
    return sk.fit(men, "siri", list(MEASURES), prior=sk.Normal(0, 5), seed=1)


@pytest.fixture(scope="module")
def address(fit, tmp_path_factory):
    def show():
        widgets.calculator(fit, sk.datasets.body_fat(corrected=True), "% body fat", MEASURES)
        axes = {"slope": [1, 2], "level": [3, 4]}
        widgets.sliders(draw, axes, (1, 3), "Lines.", lambda a, b: f"Slope {a} <from> {b}.")

    return page_of(tmp_path_factory.mktemp("widgets") / "page.html", show)


@pytest.fixture
def page(phone, address):
    phone.goto(address)
    return phone


def enter(page, *values):
    for field, value in zip(page.locator(".calculator input").all(), values, strict=True):
        field.fill(str(value))
    return page.locator(".result").inner_text(), page.locator(".caution").inner_text()


def entries(page):
    return [field.input_value() for field in page.locator(".calculator input").all()]


def figures(result):
    return [float(each) for each in re.findall(r"−?\d+\.\d", result)]


def test_calculator_agrees_with_predict_in_both_units(page, fit):
    man = pd.DataFrame([[95, 85 * 2.20462, 18]], columns=list(MEASURES))
    mean, lower, upper = fit.predict(man).iloc[0]
    result, caution = enter(page, 95, 85, 18)
    assert figures(result)[0] == pytest.approx(mean, abs=0.06)
    assert figures(result)[1:] == pytest.approx([lower, upper], abs=0.5)
    assert caution == ""
    page.locator("select").select_option("imperial")
    assert enter(page, 95 / 2.54, 85 * 2.20462, 18 / 2.54) == (result, "")


@pytest.mark.parametrize(
    ("values", "reason"),
    thorough_but(
        [0, 3],
        [
            ((70, 75, 19), "does not hold"),
            ((95, -85, 18), "Weight (kg) must be above zero"),
            ((0, 85, 18), "Abdomen (cm) must be above zero"),
            ((37, 85, 7), "Wrist (cm) lies outside the data"),
            ((95, 1e30, 18), "Weight (kg) lies outside the data"),
            ((95, "", 18), "Fill in"),
            ((95, "85 or so", 18), "Fill in"),
        ],
    ),
)
def test_calculator_gives_no_number_for_what_cannot_be(page, values, reason):
    result, caution = enter(page, *values)
    assert not re.search(r"\d", result)
    assert reason in result + caution


def test_calculator_cautions_at_the_edges(page):
    result, caution = enter(page, 75, 65, 17.5)
    assert figures(result)[1] == 0 < figures(result)[0]
    assert "cut off at 0" in caution
    assert "Wrist (cm) lies outside" in enter(page, 95, 85, 22)[1]
    assert "combination" in enter(page, 120, 60, 18)[1]


def test_switching_units_changes_neither_entries_nor_result(page):
    result, _ = enter(page, 95, 85.25, 18)
    for units, shown in [("imperial", "37.4 187.94 7.09"), ("metric", "95 85.25 18")] * 2:
        page.locator("select").select_option(units)
        assert entries(page) == shown.split()
        expect(page.locator(".result")).to_have_text(result)


def test_a_decimal_comma_is_read_as_a_point(page):
    assert enter(page, 95, "85,5", 18) == enter(page, 95, 85.5, 18)


def test_entries_that_only_make_sense_in_the_other_units_are_kept(page):
    assert "Check the number and its units" in enter(page, 38, 190, 7)[1]
    page.locator("select").select_option("imperial")
    assert entries(page) == ["38", "190", "7"]
    expect(page.locator(".result")).to_contain_text("% body fat")


@pytest.mark.parametrize(
    ("typed", "shown"),
    thorough_but(
        [0],
        [
            ((38, 85, 18), "38 187.39 7.09"),  # only the first is typed yet
            ((38, 160, 18), "38 160 7.09"),
            ((9, 85, 18), "9 187.39 7.09"),  # on the way to 95
            ((95, "8o", 1), "37.4 8o 1"),
        ],
    ),
)
def test_switching_units_leaves_half_typed_entries_alone(page, typed, shown):
    enter(page, *typed)
    page.locator("select").select_option("imperial")
    assert entries(page) == shown.split()


@pytest.mark.parametrize(
    ("units", "usual"), thorough_but([0], [("metric", (95, 85, 18)), ("imperial", (37, 187, 7))])
)
def test_the_limits_that_the_calculator_states_are_in_range(page, units, usual):
    page.locator("select").select_option(units)
    for i in range(3):
        limits = figures(enter(page, *usual[:i], 999, *usual[i + 1 :])[1])
        assert len(limits) == 2
        for limit in limits:
            assert "which run from" not in enter(page, *usual[:i], limit, *usual[i + 1 :])[1]


def test_the_largest_man_is_among_the_data(page):
    assert enter(page, 148.1, 164.7, 21.4)[1] == ""


def test_a_cells_own_results_keep_their_shape_and_stay_text(phone, fit, tmp_path):
    wide = fit.summary().rename(index={"sigma": "<i>sigma</i>"})

    def show():
        for result in (wide, fit, wide["mean"], fit.idata.posterior["beta"].mean("draw")):
            display.display(DisplayFormatter().format(result)[0], raw=True)

    phone.goto(page_of(tmp_path / "page.html", show))
    table, line, series, array = phone.locator(".rows.result").all()
    expect(table).to_contain_class("scrolls")
    expect(line).not_to_contain_class("scrolls")
    expect(line).to_have_text(repr(fit))
    assert series.inner_text().strip() == repr(wide["mean"])
    expect(array).to_contain_text("<xarray.DataArray 'beta'")
    assert phone.locator("i").count() == 0
    assert phone.evaluate("document.documentElement.scrollWidth") <= 390


def test_sliders_are_long_and_their_caption_follows(page):
    expect(page.locator(".caption")).to_have_text("Slope 1 <from> 3.")
    slope, level = page.locator(".sliders input").all()
    for slider, caption in [(level, "Slope 1 <from> 4."), (slope, "Slope 2 <from> 4.")]:
        assert slider.bounding_box()["width"] > 300
        slider.press("ArrowRight")
        expect(page.locator(".caption")).to_have_text(caption)
    assert page.locator("body").inner_text().count("Slope") == 1


def test_back_restores_every_control_with_what_it_showed(page):
    page.locator("select").select_option("imperial")
    enter(page, 38, 190, 7)
    page.locator(".sliders input").first.press("ArrowRight")
    before = page.locator("body").inner_text(), page.locator("img").get_attribute("src")
    page.goto((sources.ROOT / "book/_static/outputs.css").as_uri())
    page.go_back()
    assert entries(page) == ["38", "190", "7"]
    expect(page.locator("select")).to_have_value("imperial")
    expect(page.locator(".sliders input").first).to_have_value("1")
    assert (page.locator("body").inner_text(), page.locator("img").get_attribute("src")) == before


def test_a_phone_gets_the_stacked_figure_and_a_desk_the_wide_one(phone, tmp_path):
    phone.goto(page_of(tmp_path / "page.html", lambda: display.show(draw(1, 1), "Lines.", "Two.")))
    shape = "document.images[0].naturalWidth / document.images[0].naturalHeight"
    assert phone.evaluate(shape) < 1
    phone.set_viewport_size({"width": 1200, "height": 800})
    phone.wait_for_function(f"{shape} > 2")


def test_a_wide_table_says_that_it_scrolls_and_keeps_its_names(phone, tmp_path):
    frame = pd.DataFrame(1234.5, ["short", "a_long_name_" * 8], list("abcdefghijkl"))

    def show():
        display.table(frame.iloc[:, :2])
        display.table(frame)

    phone.goto(page_of(tmp_path / "page.html", show))
    narrow, wide = phone.locator(".rows").all()
    expect(wide).to_contain_class("scrolls")
    expect(narrow).not_to_contain_class("scrolls")
    assert "Scroll" in wide.evaluate("box => getComputedStyle(box, '::before').content")
    wide.evaluate("box => box.scrollLeft = 9999")
    for cell in (wide.locator("tbody th").last, wide.locator("td").last):
        expect(cell).to_be_in_viewport(ratio=0.95)


def test_passing_checks_fold_and_failures_stay_in_view(phone, tmp_path):
    def show():
        display.checks({"one": PASSED, "two": PASSED})
        display.checks({"one": PASSED, "centred": FAILED})
        display.checks({"one": PASSED}, fold=False)

    phone.goto(page_of(tmp_path / "page.html", show))
    passing, failing, taught = phone.locator("table").all()
    expect(passing).to_be_hidden()
    expect(taught).to_be_visible()
    expect(failing.get_by_text("no", exact=True)).to_be_in_viewport(ratio=1)
    expect(phone.locator("p")).to_contain_text("`centred` has 31 divergences.")
    phone.get_by_text("The sampler's checks pass.").click()
    expect(passing).to_be_visible()
