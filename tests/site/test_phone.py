import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text

from shrinkage_book.pages import phone, plots

PAGE_PIXELS = 358  # a 390 px screen, less its margins


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_panels_are_stacked_with_readable_text_and_their_own_labels():
    figure, (first, second) = plots.panels(2, sharey=True)
    first.barh(["ridge", "regularised horseshoe"], [1, 2], label="held out")
    first.set(ylabel="prior", title="A title that is much too long for one line of a phone")
    second.set_xlabel("RMSE", size=6)
    plots.legend(figure, first)
    assert phone.fit_phone(figure)
    assert second.get_position().y1 < first.get_position().y0
    assert second.get_ylabel() == "prior"
    assert [text.get_text() for text in second.get_yticklabels()][1] == "regularised horseshoe"
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["held out"]
    points = min(text.get_fontsize() for text in figure.findobj(Text))
    assert points / 72 * PAGE_PIXELS / figure.get_figwidth() > 10.5


def test_two_rows_of_panels_become_two_columns():
    figure, axes = plots.panels(3, 2, sharex=True, sharey=True)
    assert phone.fit_phone(figure)
    first_row, second_row = ({round(ax.get_position().x0, 2) for ax in row} for row in axes)
    assert len(first_row) == len(second_row) == 1
    assert first_row != second_row


def test_crowded_names_on_an_axis_are_turned():
    figure, ax = plots.panels()
    ax.bar([f"measurement {i}" for i in range(6)], 1)
    assert phone.fit_phone(figure)
    assert {text.get_rotation() for text in ax.get_xticklabels()} == {90}


def test_a_figure_whose_text_would_collide_is_left_wide():
    figure, ax = plots.panels()
    for place in range(12):
        ax.text(place / 12, 0.5, "100%")
    assert not phone.fit_phone(figure)


def test_arvizs_names_stay_beside_their_intervals():
    draws = np.random.default_rng(0).normal(size=(2, 50))
    plot = az.plot_forest(az.from_dict({"posterior": {"slope": draws}}), backend="matplotlib")
    figure = plot.viz["figure"].item()
    assert phone.fit_phone(figure)
    names, intervals = figure.axes
    assert names.get_position().x1 <= intervals.get_position().x0


@pytest.mark.parametrize("letters", range(18, 26))
def test_a_tick_at_the_edge_finds_room_at_any_width(letters):
    figure, ax = plots.panels()
    ax.set(xlim=(3.9, 6.5), yticks=[0], yticklabels=["t" * letters + "mmm"])
    assert phone.fit_phone(figure)
