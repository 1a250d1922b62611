"""Moves of a covariance of many group effects, with one effect integrated out at a time.

With q effects there are q (q + 1) / 2 scales, and integrating all q out costs q^3 for each level at
each step. Given the other effects it costs q^2, and still removes the funnel of the effect's own
scale. The coefficients and the effects are drawn for a run of these moves, and then forgotten.
"""

from math import log, nan, sqrt

import numpy as np
from numpy.random import Generator

from shrinkage.compiling import kernel
from shrinkage.elementary import log1p
from shrinkage.sampling.collapsed.covariance import entry, whitened_walk
from shrinkage.sampling.collapsed.effects import add_by_level, condition, log_effects_density, place
from shrinkage.sampling.collapsed.linear import copy
from shrinkage.sampling.collapsed.scales import assign, decide, log_prior_ratio, random_walk, shift
from shrinkage.sampling.collapsed.state import KIND, NOISE, TARGET, Move, Point, State, position
from shrinkage.sampling.collapsed.system import draw_coefficients

LINEAR, PRECISION, PULL = range(3)  # the rows of `Effects.by_effect`, with an entry for each level


@kernel
def is_effectwise(move: np.ndarray) -> bool:
    """Tell whether `effectwise_pass` makes this move."""
    return move[KIND] == Move.EFFECTWISE_WALK or move[KIND] == Move.EFFECTWISE_WHITENED_WALK


@kernel
def effectwise_pass(state: State, first: int, backwards: bool, rng: Generator) -> int:
    """Make a run of collapsed moves, from the turn ``first``; give the turn after it.

    Each has the effect k of its target's row integrated out.

    1. Draw the coefficients and the effects.
    2. When k changes, draw the last effect again, and integrate out the next.
    3. Take a step of `random_walk`, for a target on either side of the diagonal, or of
       `whitened_walk`.
    """
    _draw_all(state, rng)  # 1
    moves = state.schedule.collapsed[state.system.term]
    q = len(state.work.root)
    out = -1
    height = nan
    for turn in range(first, len(moves)):
        move = moves[-1 - turn if backwards else turn]
        if not is_effectwise(move):
            return turn
        k, j = entry(state, move[TARGET])
        if k != out:  # 2
            if out >= 0:
                _draw_effect(state, out, rng)
            out = k
            _listen_to_rows(state, k)
            height, _ = _log_marginal(state, state.now, k)

        assign(state.trial, state.now)  # 3
        which = position(q, state.system.term, max(j, k), min(j, k))
        step = shift(state, move, rng)
        if move[KIND] == Move.EFFECTWISE_WALK:
            ratio = random_walk(state, which, step)
        else:
            ratio = whitened_walk(state, which, step)
        ratio += log_prior_ratio(state)
        proposed, _ = _log_marginal(state, state.trial, k)
        if decide(state, move, ratio + proposed - height, rng):
            copy(state.trial.scales, state.now.scales)
            height = proposed
    return len(moves)


@kernel
def _draw_all(state: State, rng: Generator) -> None:
    """Draw the effects u into ``trial_effects``, and leave each level's residuals R u - e."""
    effects = state.effects
    u = state.fitted.trial_effects
    standard = effects.by_effect[0]
    draw_coefficients(state, rng)
    for i in range(len(standard)):
        standard[i] = rng.standard_normal()
    condition(state, state.now)
    place(state, state.now.beta, standard, u)
    for i in range(len(effects.residual)):
        effects.residual[i] = -effects.residual[i]
    add_by_level(state, state.system.loadings, False, u, effects.residual)


@kernel
def _listen_to_rows(state: State, k: int) -> None:
    """Set each level's log likelihood of a shift t in u_k: linear t - precision t^2 / 2."""
    system = state.system
    q = len(state.work.root)
    noise = state.now.scales[NOISE]
    for level in range(len(system.level_kind)):
        linear = precision = 0.0
        for i in range(k + 1):
            loading = system.loadings[i, k, system.level_kind[level]]
            linear -= loading * state.effects.residual[level * q + i]
            precision += loading * loading
        state.effects.by_effect[LINEAR, level] = linear / noise
        state.effects.by_effect[PRECISION, level] = precision / noise


@kernel
def _log_marginal(state: State, point: Point, k: int) -> tuple[float, float]:
    """Integrate out the shifts: give the scales' log likelihood, and u_k's prior precision."""
    by_level = state.effects.by_effect
    u = state.fitted.trial_effects
    total, from_prior = log_effects_density(state, point, state.system.term, u, k, by_level[PULL])
    levels = len(state.system.level_kind)
    for level in range(levels):
        linear = by_level[LINEAR, level] - by_level[PULL, level]
        from_rows = by_level[PRECISION, level]
        total += 0.5 * (linear * linear / (from_rows + from_prior) - log1p(from_rows / from_prior))
    return total - 0.5 * levels * log(from_prior), from_prior


@kernel
def _draw_effect(state: State, k: int, rng: Generator) -> None:
    """Draw the shifts, which are independent normals, and apply them."""
    system = state.system
    by_level = state.effects.by_effect
    q = len(state.work.root)
    _, from_prior = _log_marginal(state, state.now, k)
    for level in range(len(system.level_kind)):
        linear = by_level[LINEAR, level] - by_level[PULL, level]
        precision = by_level[PRECISION, level] + from_prior
        change = (linear + sqrt(precision) * rng.standard_normal()) / precision
        state.fitted.trial_effects[level * q + k] += change
        for i in range(k + 1):
            loading = system.loadings[i, k, system.level_kind[level]]
            state.effects.residual[level * q + i] += loading * change
