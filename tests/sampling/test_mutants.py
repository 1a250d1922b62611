"""Break one update at a time, and see that the tests of exactness notice."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import shrinkage
from shrinkage.families import FAMILIES
from shrinkage.sampling.collapsed.state import Move

LIBRARY = Path(shrinkage.__file__).parent
C = "sampling/collapsed/"
# Each fault's file, the correct code, the faulty code, and the tests that must then fail.
MUTANTS = {
    "slice_sweep": (
        C + "sweep",
        "explained - log(",
        "explained - 2 * log(",
        "test_move and slice_sweep",
    ),
    "chance of a visit": (
        C + "sweep",
        "(1 + d * s) / visited",
        "1 + d * s",
        "test_move and slice_sweep",
    ),
    "chance of a focus": (C + "focus", "/ (u * u)", "/ u", "a_few_columns"),
    "held coefficients": (
        C + "focus",
        "sqrt(trial.variance[j] / now.variance[j])",
        "1.0",
        "a_few_columns",
    ),
    "informed_swap": (
        C + "sweep",
        "log_ratio + gain[k] + gain[j]",
        "log_ratio + gain[k]",
        "swaps_alone",
    ),
    "random_walk": (
        C + "scales",
        "scales[which] *= exp(step)",
        "scales[which] *= exp(step + 0.2)",
        "test_move and collapsed-random_walk",
    ),
    "reflected walk": (
        C + "scales",
        "log(math.tanh(old) / math.tanh(new))",
        "0.0",
        "test_move and essential-random_walk-4",
    ),
    "independence": (
        C + "scales",
        "ratio -= old + log(",
        "ratio -= log(",
        "test_move and independence",
    ),
    "variance_partition": (
        C + "scales",
        "scales[second] *= share",
        "scales[second] *= share**0.5 * 1.2",
        "test_move and variance_partition-4",
    ),
    "variance_partition, of the global scale": (
        C + "scales",
        "reach += exp(trial.local[j])",
        "reach += trial.scales[GLOBAL] * exp(trial.local[j])",
        "test_move and variance_partition-2",
    ),
    "partial_noncentring": (
        C + "scales",
        "ratio -= log_stretch + advance",
        "ratio -= log_stretch",
        "test_move and partial_noncentring-2",
    ),
    "interweaving": (
        C + "scales",
        "trial.local[j] -= step",
        "trial.local[j] -= step / 2",
        "test_move and interweaving",
    ),
    "twin_exchange": (
        C + "scales",
        "= trial.local[k], trial.local[j]",
        "= trial.local[k], trial.local[k]",
        "test_move and twin_exchange",
    ),
    "mode_jump": (
        C + "scales",
        "exp(-sign * chosen[-1]",
        "exp(-chosen[-1]",
        "test_move and mode_jump",
    ),
    "whitened_walk": (C + "covariance", "ratio += step", "pass", "test_move and whitened_walk"),
    "effectwise_walk": (
        C + "effectwise",
        "sqrt(precision) * rng",
        "0.5 * sqrt(precision) * rng",
        "one_effect_at_a_time",
    ),
    "effectwise_whitened_walk": (
        C + "effectwise",
        "ratio = whitened_walk(",
        "ratio = 0 * whitened_walk(",
        "test_move and effectwise_whitened",
    ),
    "rescale": (
        C + "passes",
        " + log1p(old * s) - log1p(new * s)",
        "",
        "test_move and conditional",
    ),
    "gibbs_by_column": (
        C + "passes",
        "sqrt(variance) * rng",
        "0.5 * sqrt(variance) * rng",
        "quantiles_equal and Lasso",
    ),
    "noise in the wide draw": (
        C + "system",
        "rng.standard_normal() / sqrt(work.weight[i])",
        "0.0",
        "test_conjugate",
    ),
    "determinant": (C + "system", "* diagonal[i])", ")", "test_every_prior and Ridge"),
    "effects of a slope": (
        C + "effects",
        "1 / sqrt(noise), loadings[i, j]",
        "1 / sqrt(noise), loadings[j, i]",
        "test_group_terms",
    ),
    "a term's turn": (
        C + "effects",
        "squares - dot(within, within)",
        "squares",
        "test_group_terms and shape3",
    ),
    "nested_centring": (
        C + "effects",
        " - log(precision[level]))",
        ")",
        "test_move and nested_centring",
    ),
    "a nested slope": (
        C + "effects",
        "multiples[level] ** 2 * fine",
        "fine",
        "test_move and singletons",
    ),
    "levels as columns": (
        C + "scales",
        "point.scales[level_scales[k]] + TINY",
        "point.scales[level_scales[k]] * 1.1",
        "test_levels_as_columns and nested",
    ),
    "surrogate_transition": (
        C + "corrected",
        "noise[j] += gap[j] / sqrt(now.variance[j])",
        "pass",
        "test_move and essential",
    ),
    "transport": (
        C + "corrected",
        "ratio + attempt(state, trial)",
        "ratio + 0 * attempt(state, trial)",
        "test_move and essential",
    ),
    "surrogate_by_column": (
        C + "corrected",
        "sqrt(variance) * rng",
        "0.7 * sqrt(variance) * rng",
        "test_move and by_column",
    ),
    "a rejected column": (
        C + "corrected",
        "now.local[j], now.variance[j] = before",
        "pass",
        "poor_stand_in and by_column",
    ),
    "a partial turn": (
        C + "corrected",
        "old[i] + sin(angle) * rng",
        "old[i] + sin(angle) ** 2 * rng",
        "poor_stand_in and crank_nicolson",
    ),
    "dilation": (
        C + "corrected",
        "log(growth) - (growth",
        "-(growth",
        "test_move and essential-dilation",
    ),
    "column_dilation": (C + "corrected", "ratio + log_c", "ratio", "test_move and column_dilation"),
    "split_hamiltonian": (
        C + "corrected",
        "change - energy",
        "change",
        "test_move and split_hamiltonian",
    ),
    "crank_nicolson": (
        C + "corrected",
        "old[i] + sin(angle) * rng",
        "old[i] + 0.8 * sin(angle) * rng",
        "test_move and crank_nicolson",
    ),
    "prior_crank_nicolson": (
        C + "corrected",
        "allowance[level] += 0.5 *",
        "allowance[level] += 0.3 *",
        "test_move and prior_crank_nicolson",
    ),
    "cluster_leap": (
        C + "modes",
        "0.5 * fall + attempt",
        "0.4 * fall + attempt",
        "test_move and cluster_leap",
    ),
    "level_leap": (
        C + "modes",
        "add_normal_ratios(state, new, allowance)",
        "clear(allowance)",
        "test_move and level_leap",
    ),
    "mode_warp": (
        C + "modes",
        "ratio += log(modes.roots[b, i, i] / modes.roots[a, i, i])",
        "pass",
        "heavy_tailed_mode",
    ),
    "the slab of rotated columns": (
        C + "sampler",
        "scales[..., SLAB, None]",
        "np.inf",
        "principal_components and slab",
    ),
    "student_t": (
        "families",
        "value = -0.5 * (shape + 1)",
        "value = -0.5 * shape",
        "test_families and student_t",
    ),
    "binomial": ("families", "- size * log1p(odds)", "- log1p(odds)", "test_families and binomial"),
    "bernoulli": (
        "families",
        "(y - size * positive) * eta",
        "0.9 * (y - size * positive) * eta",
        "test_families and bernoulli",
    ),
    "poisson": (
        "families",
        "        mean = size * exp(eta)",
        "        mean = exp(eta)",
        "test_families and poisson",
    ),
    "negative_binomial": (
        "families",
        "(y + 1 / squared) * log1p",
        "(y + 1.1 / squared) * log1p",
        "test_families and negative",
    ),
    "gamma": ("families", "(relative + eta)", "(relative + 0.9 * eta)", "test_families and gamma"),
}


def test_every_move_and_family_has_a_mutant_that_applies():
    assert {move.name.lower() for move in Move} | set(FAMILIES) <= {*MUTANTS, "none", "normal"}
    for file, right, _, _ in MUTANTS.values():
        assert (LIBRARY / f"{file}.py").read_text("utf-8").count(right) == 1, right


@pytest.mark.mutants
@pytest.mark.parametrize("name", MUTANTS)
def test_fault_is_noticed(name, tmp_path):
    file, right, wrong, tests = MUTANTS[name]
    shutil.copytree(LIBRARY, tmp_path / "shrinkage")
    path = tmp_path / f"shrinkage/{file}.py"
    path.write_text(path.read_text("utf-8").replace(right, wrong), "utf-8")
    command = ["-m", "pytest", "-x", "-q", "--tb=line", Path(__file__).parent]
    command += ["-m", "not mutants", "-k", tests]
    result = subprocess.run(
        [sys.executable, *command],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    assert "1 failed" in result.stdout
    assert "assert" in result.stdout.lower(), "it should fail by a wrong answer, not by an error"
