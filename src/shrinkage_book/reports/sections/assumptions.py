"""The model's checks, what their remedies do, and the rows on which the answer leans."""

import numpy as np
import pandas as pd

from shrinkage.toolkit import is_formula, leaks, read_formula
from shrinkage_book.pages import plots
from shrinkage_book.pages.display import say, table
from shrinkage_book.pages.wording import block, code, listing, retold
from shrinkage_book.reports import figures, influence, settings
from shrinkage_book.reports.fitted import fitted_eta
from shrinkage_book.reports.sections import phrases
from shrinkage_book.reports.study import Study, Trial

BINS = 10


def assumptions(study: Study) -> None:
    """Show each check, and act on those that fail."""
    say("## Does the model fit?")
    lines = [f"- **{check.name.capitalize()}:** {check.found}." for check in study.failed]
    if hints := [check.name for check in study.checks if check.hints]:
        lines.append(f"- Weak or unimportant signs of: {', '.join(hints)}.")
    passed = [check.name for check in study.checks if not check.found and not check.hints]
    if study.influential[0].empty and influence.weighs_rows(study.design):
        passed.append("influential rows")
    if passed:
        lines.append(f"- No sign of: {', '.join(passed)}.")
    say("\n".join(lines))
    _suspects(study)
    if study.design.outcomes:
        _calibration(study)
    else:
        _residuals(study)
    _remedies(study)
    _influential(study)


def _suspects(study: Study) -> None:
    design = study.design
    values = study.values
    if copies := leaks(design):
        names = listing(f"{code(name)} (correlation {r:.3f})" for name, r in copies.items())
        advice = "leave it out of the model."
        if _has_dot(study):
            terms = [design.terms[design.owners[design.names.index(name)]] for name in copies]
            columns = dict.fromkeys(name for term in terms for name in term.columns)
            exclude = [*(values["exclude"] or ()), *columns]
            advice = f"leave it out:\n\n{block(settings.command(values | {'exclude': exclude}))}"
        say(
            f"**Check for a leak.** The response is nearly reproduced by {names}. If that is a "
            f"copy of the response, or was computed from it, {advice}"
        )
    if codes := design.suspects:
        names = listing(f"{value:g} in {code(name)}" for name, value in codes.items())
        missing = [
            *(values["missing"] or ()),
            *dict.fromkeys(f"{each:g}" for each in codes.values()),
        ]
        command = settings.command(values | {"missing": missing})
        say(
            f"**Check for codes.** These were used as measurements: {names}. If they stand for "
            f"missing values, run:\n\n{block(command)}"
        )
    for note in study.notes:
        say(f"**Note:** {retold(note)}")


def _has_dot(study: Study) -> bool:
    response = study.values["response"]
    if is_formula(response, study.table.columns):
        return read_formula(response, study.table.columns).has_dot
    return study.values["predictors"] is None


def _remedies(study: Study) -> None:
    question = phrases.question(study, study.validation.question)
    if any(trial for _, trial in study.remedies):
        say("Remedies are scored by held-out log density (elpd), with its standard error (se).")
    for remedy, trial in study.remedies:
        if trial is None:
            found = "This was not tried."
        elif not isinstance(trial, Trial):
            found = f"That model could not be fitted: {retold(trial)}"
        else:
            found = f"For {question} it **{trial.gap.words}** this report's model ({trial.gap})."
            if study.changes:
                found += f" {phrases.what_moves(trial)}"
        command = settings.command(study.values | remedy.changes, f"results-{remedy.tag}")
        say(f"### With {remedy.words}\n\n{found} For its report, run:\n\n{block(command)}")


def _influential(study: Study) -> None:
    design = study.design
    shifts, without = study.influential
    if shifts.empty:
        return
    rows = design.rows(shifts.index.to_numpy())
    names = {name: rows.table[name].astype(str).to_numpy() for name in design.identifiers[:1]}
    found = {
        "observed": design.to_response_scale(rows.y),
        "held-out prediction": study.validation.rows["mean"].to_numpy()[shifts.index],
        "shift": shifts.to_numpy(),
    }
    say("""
        ### Influential rows

        Rows are counted from 1, below the headings. The shift is roughly how far leaving one out
        moves a leading coefficient, in posterior standard deviations. Check their source.
    """)
    table(pd.DataFrame(names | found, pd.Index(rows.picked + 1, name="row")), {"shift": ".1f"})
    if without and study.changes:
        them = "them" if len(shifts) > 1 else "it"
        said = f"The model was fitted again without {them}. {phrases.what_moves(without)}"
        if without.moved and not without.surprised:
            said += f" But the other rows predict {them} well enough for that to be chance."
        say(said)


def _residuals(study: Study) -> None:
    fit = study.checked
    design = fit.design
    name = plots.label(design.response, 24)
    some = slice(None, None, 1 + len(design.y) // plots.MOST_POINTS)
    figure, (first, second) = plots.panels(2)
    plots.predictive_check(first, fit, name)
    residuals = (
        study.residuals[:, 0] if design.family.discrete else np.median(study.residuals, axis=1)
    )
    fitted = design.family.mean(design.size, fitted_eta(fit))
    shown = np.union1d(np.arange(len(fitted))[some], np.argsort(-abs(residuals))[:20])
    second.plot(fitted[shown], residuals[shown], ".", markersize=4, alpha=0.5)
    second.axhline(0, color=plots.BLACK, linewidth=0.8)
    second.set(xlabel=f"fitted {name}", ylabel="residual")
    for ax in (first, second):
        ax.locator_params(axis="x", nbins=4)
    if design.family.multiplicative and design.y.max() > 50 + 5 * np.median(design.y):
        first.set_xscale("symlog", linthresh=1)
        first.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    plots.legend(figure, first)
    figures.show(
        figure,
        "checks",
        "The response against simulations, and residuals against fitted values.",
        "The response should lie among the model's simulations. The residuals, put on a normal "
        "scale, should form an even band, nearly all within ±3.",
    )


def _calibration(study: Study) -> None:
    rows = study.validation.rows
    bins = rows.groupby(
        pd.qcut(rows["mean"].rank(method="first"), min(BINS, len(rows) // 4)), observed=True
    )
    predicted = bins["mean"].mean()
    seen = bins["observed"].mean()
    figure, ax = plots.panels()
    ax.axline((0, 0), slope=1, color=plots.GREY, linewidth=1)
    ax.errorbar(predicted, seen, np.sqrt(predicted * (1 - predicted) / bins.size()), fmt="o")
    ax.set(xlabel="held-out probability", ylabel="observed share")
    figures.show(
        figure,
        "checks",
        "Observed shares against predicted probabilities.",
        "Rows are binned by their held-out probability. If the model is well calibrated, the share "
        "that were yes follows the diagonal, mostly within the bars of one standard error.",
    )
