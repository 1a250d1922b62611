"""What reports say, with their notebooks run in this process."""

import re

import numpy as np
import pandas as pd
import pytest
from marks import thorough_but
from scipy.special import expit
from simulation import sparse_table

from shrinkage_book.pages import sources
from shrinkage_book.pages.wording import markdown_table, retold
from shrinkage_book.runner.rendering import _markdown

# Between them, these hold every form that the page on formulas documents.
FORMULAS = [
    "y ~ 1",
    "y ~ . - b - cases - sick - count - after",
    "y ~ a:b + soil / x + constant",
    "y ~ (a + wet + soil)^2",
    "y ~ C(code) * x + factor(year) + as.factor(wet)",
    'y ~ I(a^2) + I(a / b) + I(soil == "clay") * x + I(b >= 2 & x < 0) + I(b < 1.5 | x > 1)',
    "y ~ log(a) + log2(b) + log10(days) + log1p(size) + exp(x) + log(days + 9 - b)",
    "y ~ sqrt(a) + abs(x) + sin(b) + cos(b) + center(days) * scale(size)",
    "y ~ I((a - mean(a)) / sd(a)) + poly(x, 3) + poly(b, 2, raw=TRUE) + after + log(after - a)",
    "y ~ ns(x, 4) * wet + ns(a, knots=c(1.5, 2)) + bs(b, 5) + bs(days, 5, degree=2)",
    "log(after) ~ x + (x | farm) + (1 | year)",
    "I(after - y) ~ x + soil + (x || farm) + (0 + a | year)",
    "sqrt(count) ~ soil + (1 | farm/soil)",
    "I(1 / after) ~ year + (1 | year) + (1 | farm:wet)",
    'I(sick == "yes") ~ wet * x + (wet | farm)',
    'cbind(cases, count) ~ relevel(soil, ref="sand") * factor(x > 0) + sin(pi * a) + wet / b',
    "cbind(cases, size - cases) ~ soil * wet",
    "count ~ x * a + offset(log(days))",
]


@pytest.fixture
def farms(rng):
    table = pd.DataFrame(rng.uniform(1, 3, (120, 3)), columns=["a", "b", "days"])
    x = rng.normal(size=120)
    y = x + rng.normal(size=120)
    size = rng.integers(5, 20, 120)
    return table.assign(
        x=x,
        y=y,
        after=y + rng.uniform(8, 12, 120),
        constant=5.0,
        code=rng.integers(1, 4, 120),
        wet=rng.random(120) < 0.5,
        soil=rng.choice(["clay", "loam", "sand"], 120),
        farm=np.repeat(list("ABCDEF"), 20),
        year=np.tile(range(2001, 2006), 24),
        sick=np.where(rng.random(120) < expit(x), "yes", "no"),
        size=size,
        cases=rng.binomial(size, 0.3),
        count=rng.poisson(table["days"] * np.exp(x / 2)),
    )


def first_screen(text):
    return text.partition("\n## ")[0]


def estimates(text, label):
    """Read the estimates in the first line of a table that starts with a label."""
    line = next(line for line in text.splitlines() if line.startswith(f"| {label} |"))
    return [
        float(each.replace("−", "-").replace(",", "")) for each in re.findall(r"\| (\S+) \(", line)
    ]


def test_the_formulas_here_call_every_documented_function():
    documented = (sources.ROOT / "book/formulas.md").read_text("utf-8")
    tables = "\n".join(line for line in documented.splitlines() if line.startswith("| `"))
    assert set(re.findall(r"([\w.]+)\(", tables)) <= set(re.findall(r"([\w.]+)\(", str(FORMULAS)))


@pytest.mark.parametrize("formula", thorough_but([0, 4, 8, 12, 16], FORMULAS))
def test_every_form_of_formula_gets_a_report(formula, farms, page):
    text = page(farms, formula, remedies=False, draws=400)
    assert text.startswith("# ")
    assert "## Method" in text
    assert not re.search(r"\b(nan|inf|None|np\.\w+)\b|Warning", text)


def test_a_trial_leads_with_its_contrast_and_its_subgroups(rows, rng, page):
    table = rows.assign(arm=np.tile(["control", "drug"], 120), sex=np.repeat(["F", "M"], 120))
    effect = (table["arm"] == "drug") * np.where(table["sex"] == "F", 1, 4)
    text = page(table.assign(y=effect + rng.normal(0, 0.3, 240)), "y ~ arm * sex", prob=0.8)
    top = first_screen(text)
    assert top.startswith("# How does `y` depend on `arm` and `sex`?")
    assert estimates(top, "`arm`: `drug` against `control`") == pytest.approx([2.5], abs=0.15)
    assert estimates(top, "where `sex` is `M`") == pytest.approx([4, 3], abs=0.2)
    assert "The effect of `arm` differs by `sex`" in top
    assert "Held out" not in top
    assert "arm = drug" in text
    assert "94%" not in re.sub(r"\(R².*?\)", "", text)
    assert re.findall(r"(?m)^\[(\S+)\]", text) == ["effects", "checks"]


def test_yes_or_no_has_a_risk_difference(page):
    table = pd.DataFrame({"smokes": np.repeat([0, 1], 200), "ill": 0})
    table.loc[np.r_[:40, 200:300], "ill"] = 1
    top = first_screen(page(table, "ill ~ smokes"))
    assert "| odds ratio | risk difference, in percentage points |" in top
    assert estimates(top, "`smokes`: `1` against `0`") == pytest.approx([4, 30], rel=0.03)


def test_candidates_lead_with_the_held_out_error(farms, page):
    text = page(farms, exclude="after,sick,count")
    top = first_screen(text)
    assert top.startswith("# What predicts `y`?")
    assert top.index("Held out") < top.index("**shrunk**") < top.index("--exempt x")
    assert "Excluded: `after`, `sick` and `count`." in text
    assert "write `C(code)`" in text


def test_a_spectrum_has_no_single_effects(rng, page):
    spectra = np.cumsum(np.cumsum(rng.normal(size=(40, 60)), axis=1), axis=1)
    table = pd.DataFrame(spectra).add_prefix("nm").assign(y=spectra[:, 30] + rng.normal(0, 30, 40))
    text = page(table, remedies=False)
    assert "no single effect is given" in first_screen(text)
    assert "higher by" not in text


@pytest.mark.parametrize(
    "response", thorough_but([0], ["y", "y ~ wet + .", "log(after) ~ x * wet + . + (1 | farm)"])
)
def test_gaps_in_candidates_are_filled_and_told(response, farms, rng, page):
    names = ["x", "wet", "a", "soil", "code", "farm", "after" if "after" in response else "y"]
    table = farms[names].copy()
    table.iloc[:, -1] += 2 * (table["soil"] == "sand") + 4 * (table["a"] - 2) ** 2 + table["code"]
    for name in ("a", "soil", "code"):
        table.loc[rng.permutation(120)[:12], name] = np.nan
    text = page(table, response)
    assert "120 rows" in first_screen(text)
    assert re.search(r"rows filled in\na +12\nsoil +12\ncode +12", text)
    assert "### With a curve in `a`" in text
    assert not re.search(r"\bnan\b|Warning|could not be fitted", text)
    assert "rows were dropped" in page(table, response, incomplete="drop", remedies=False)


def test_huge_counts_are_checked(rows, rng, page):
    table = rows.assign(y=rng.poisson(1e6 * np.exp(0.4 * rows["rain"])))
    top = first_screen(page(table, "y ~ rain", likelihood="poisson"))
    assert estimates(top, "`rain` higher by 1")[0] == pytest.approx(np.exp(0.4), rel=1e-3)
    assert "No check speaks" in top


@pytest.mark.parametrize(
    ("kind", "said"),
    thorough_but(
        [0],
        [
            ("half_student_t", "Does the prior on the spread matter?"),
            ("body_fat", "bootstrap samples"),
            ("horseshoe", "regularised horseshoe (slab scale 2, slab df 4)"),
        ],
    ),
)
def test_a_chapter_asks_its_question_of_a_users_table(kind, said, trial, page):
    brief = {"resamples": 5} if kind == "body_fat" else {}
    text = page(trial, kind=kind, group="farm", draws=300, **brief)
    assert said in text
    assert not re.search(r"(?i)\b(men|abdomen|schools?|body fat|simulat\w+ data|radon)\b", text)


def test_figures_stay_small_with_many_predictors(page):
    text = page(sparse_table(30, 300, nonzero=2, seed=1)[0], kind="body_fat")
    assert "The 15 largest of 300 are shown" in text
    assert "too many coefficients" in text


def test_names_stay_text_in_tables_and_notes():
    table = _markdown.render(markdown_table(["", "b"], [["`a | <b>`", "1"]]))
    assert "<td><code>a | &lt;b&gt;</code></td>" in table
    note = _markdown.render(retold("It's *odd* in '$x$' and \"it's\", <b> [a](https://b)."))
    assert note == (
        "<p>It's *odd* in <code>$x$</code> and <code>it's</code>, &lt;b&gt; [a](https://b).</p>\n"
    )
