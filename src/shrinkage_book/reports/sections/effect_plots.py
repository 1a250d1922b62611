"""Plots of adjusted means: against each leading predictor, and for each interaction."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from shrinkage.toolkit import Predictor, Value, find_predictor
from shrinkage_book.pages import plots
from shrinkage_book.reports import figures
from shrinkage_book.reports.fitted import fitted_eta
from shrinkage_book.reports.sections import phrases
from shrinkage_book.reports.study import Study

MOST_PANELS = 4
MOST_LEVELS = 12  # along an axis
GRID = 20
LINE_COLOURS = [*plots.CHAINS, plots.RED, plots.INDIGO]


class Panel(NamedTuple):
    """The subject along a panel's axis, and the one, if any, that has a line for each value."""

    along: Predictor
    lines: Predictor | None = None


def effect_plots(study: Study) -> None:
    """Draw the expected response against the subjects of the answer."""
    design = study.design
    panels = _choose_panels(study)
    if not panels:
        return
    is_plain = design.family.additive and not design.transformed
    residuals = design.y - fitted_eta(study.fit) if is_plain else None
    across = min(len(panels), 2)
    down = -(-len(panels) // across)
    height = 0.5 + (2.7 if any(panel.lines for panel in panels) else 2.3) * down
    # Candidates are weighed against each other. An effect that was asked for gets its own scale.
    figure, axes = plots.panels(across, down, height, squeeze=False, sharey=not study.asked)
    titles = plots.labels([panel.along.name for panel in panels], 36)
    for ax, panel, title in zip(axes.flat, panels, titles, strict=False):
        _draw_panel(study, ax, panel, residuals)
        ax.set_xlabel(title)
    for ax in axes.flat[len(panels) :]:
        ax.remove()
    for ax in axes[:, 0]:
        name = plots.labels([design.response_column])[0]
        ax.set_ylabel("probability" if design.family.bounded else name)

    over = "the other predictors and the groups" if design.group_terms else "the other predictors"
    caption = (
        f"The expected {phrases.outcome(design)}, with {phrases.percent(study.prob)} intervals, "
        f"averaged over {over}."
    )
    if any(not panel.along.levels and not panel.lines for panel in panels):
        points = " Each point is a row, with the other predictors' effects removed."
        caption += points if is_plain else " Ticks mark the rows."
    alt = "The expected response against each leading predictor."
    figures.show(figure, "effects", alt, caption)


def _choose_panels(study: Study) -> list[Panel]:
    """Give a panel to each interaction, and to each subject that is in none of those."""
    panels = []
    for first, *_ in study.subgroups:
        pair = [find_predictor(study.design, name) for name in (first.name, first.partner)]
        along, lines = sorted(pair, key=lambda each: len(each.levels) or np.inf, reverse=True)
        if len(lines.levels) <= len(LINE_COLOURS) and len(along.levels) <= MOST_LEVELS:
            panels.append(Panel(along, lines))
    drawn = {each.name for panel in panels for each in panel if each}
    alone = [name for name in study.stated if name not in drawn]
    panels += [Panel(find_predictor(study.design, name)) for name in alone]
    panels.sort(key=lambda panel: min(study.stated.index(each.name) for each in panel if each))
    return panels[:MOST_PANELS]


def _draw_panel(study: Study, ax: Axes, panel: Panel, residuals: np.ndarray | None) -> None:
    along, lines = panel
    at: dict[str, list[Value]] = {along.name: list(along.levels or _grid(along))}
    if lines is None:
        curve = study.fit.means(along.name, study.prob, at=at)
        if along.levels:
            _draw_levels(ax, _extremes(ax, curve), plots.BLUE)
        else:
            _draw_rows(ax, curve, along.values, residuals)
            _draw_curve(ax, curve, plots.BLUE)
        return
    at[lines.name] = cases = list(lines.levels or lines.quartiles)
    curves = study.fit.means(along.name, study.prob, by=lines.name, at=at)
    names = plots.labels(map(phrases.level, cases), 18, lines=1)
    for k, case in enumerate(cases):
        curve = curves.xs(case)
        colour = LINE_COLOURS[k]
        if along.levels:
            places = _draw_levels(ax, curve, colour, 0.09 * (k - (len(cases) - 1) / 2))
            ax.plot(places, curve["mean"], color=colour, linewidth=1, label=names[k])
        else:
            _draw_curve(ax, curve, colour, names[k])
    # Given outright, a name that starts with an underscore is not taken for a hidden one.
    handles = [line for line in ax.lines if line.get_label() in names]
    ax.legend(handles, names, title=plots.label(lines.name, 22), fontsize=9, title_fontsize=9)


def _grid(number: Predictor) -> list[float]:
    values = number.present
    even = np.linspace(values.min(), values.max(), GRID)
    return np.union1d(even, np.quantile(values, [0.1, 0.3, 0.5, 0.7, 0.9])).tolist()


def _extremes(ax: Axes, curve: pd.DataFrame) -> pd.DataFrame:
    if len(curve) <= MOST_LEVELS:
        return curve
    half = MOST_LEVELS // 2
    ax.set_title(f"the extremes of {len(curve):,} levels", size=9)
    return curve.sort_values("mean").iloc[np.r_[:half, -half:0]]


def _draw_levels(ax: Axes, curve: pd.DataFrame, colour: str, dodge: float = 0) -> np.ndarray:
    """Draw a point and an interval for each level, and give their places."""
    ticks = np.arange(len(curve))
    ax.vlines(ticks + dodge, curve["lower"], curve["upper"], color=colour)
    ax.plot(ticks + dodge, curve["mean"], "o", color=colour)
    names = plots.labels(map(phrases.level, curve.index), 16, lines=1)
    ax.set_xticks(ticks, names)
    if len(names) * max(map(len, names)) > 28:
        for text in ax.get_xticklabels():
            text.set(rotation=40, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.5, len(curve) - 0.5)
    return ticks + dodge


def _draw_rows(ax: Axes, curve: pd.DataFrame, x: np.ndarray, residuals: np.ndarray | None) -> None:
    """Draw partial residuals, or else a tick for each row."""
    some = slice(None, None, 1 + len(x) // plots.MOST_POINTS)
    if residuals is None:
        (marks,) = ax.plot(x[some], 0.02 + 0 * x[some], "|", transform=ax.get_xaxis_transform())
    else:
        adjusted = np.interp(x, curve.index, curve["mean"]) + residuals
        (marks,) = ax.plot(x[some], adjusted[some], ".", markersize=3.5)
    marks.set(color=plots.GREY, alpha=0.5)


def _draw_curve(ax: Axes, curve: pd.DataFrame, colour: str, name: str | None = None) -> None:
    band = ax.fill_between(curve.index, curve["lower"], curve["upper"])
    band.set(color=colour, alpha=0.15 if name else 0.25, linewidth=0, zorder=2)
    ax.plot(curve.index, curve["mean"], color=colour, label=name)
    ax.locator_params(axis="x", nbins=5)
