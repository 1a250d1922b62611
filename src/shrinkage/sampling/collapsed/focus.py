"""Collapsed moves on a few columns at a time, with the other coefficients held.

Among hundreds of columns that nearly repeat each other, what mixes slowly is which few are large.
Those, and a random sample of the rest, make a part that is cheap to factorise. Held coefficients
are small, so the part can make up for them.
"""

from math import inf, sqrt

import numpy as np
from numpy.random import Generator

from shrinkage.compiling import kernel
from shrinkage.elementary import exp
from shrinkage.sampling.collapsed.linear import add_columns, clear, copy, set_gram
from shrinkage.sampling.collapsed.scales import assign, count, decide, propose
from shrinkage.sampling.collapsed.state import GLOBAL, KIND, Focus, Move, Point, State
from shrinkage.sampling.collapsed.sweep import LEAST_VISITS, informed_swap, invert, slice_sweep
from shrinkage.sampling.collapsed.system import (
    draw_coefficients,
    forget,
    log_marginal,
    set_residuals,
)


@kernel
def focused_pass(state: State, focus: Focus, rng: Generator) -> None:
    """Take a new part for each move of a shared scale, with the swaps that come before it."""
    moves = state.schedule.focused[0]
    set_residuals(state, state.now.beta, focus.residual)
    first = 0
    for turn in range(len(moves)):
        if moves[turn, KIND] != Move.INFORMED_SWAP:
            _move_part(state, focus, moves[first:turn], moves[turn], rng)
            first = turn + 1


@kernel
def _move_part(
    state: State, focus: Focus, swaps: np.ndarray, walk: np.ndarray, rng: Generator
) -> None:
    """Make moves with one part's coefficients integrated out.

    1. Choose the columns, and make their system.
    2. Swap their local scales, and sweep them.
    3. Move a shared scale.
    4. Draw the part's coefficients.
    """
    part = focus.part
    columns = focus.columns
    now = state.now
    if not _choose(state, focus, rng):  # 1
        return
    _gather(state, focus)
    if _log_marginal(focus, now, focus.residual) == -inf:
        return

    invert(part, True)  # 2
    for turn in range(len(swaps)):
        count(state, swaps[turn], 1.0 * informed_swap(part, rng))
    slice_sweep(part, False, True, rng)
    for k in range(len(columns)):
        now.local[columns[k]] = part.now.local[k]
        now.variance[columns[k]] = part.now.variance[k]

    _walk(state, focus, walk, rng)  # 3

    draw_coefficients(part, rng)  # 4
    for k in range(len(columns)):
        now.beta[columns[k]] = part.now.beta[k]
    set_residuals(part, part.now.beta, focus.residual)


@kernel
def _walk(state: State, focus: Focus, move: np.ndarray, rng: Generator) -> None:
    """Move a shared scale. That changes no local one, and so no column's chance of being chosen.

    The held coefficients keep their size in prior sds, so that their prior and Jacobian cancel.
    """
    now = state.now
    trial = state.trial
    ratio = propose(state, move, rng) - log_marginal(focus.part, focus.part.now)
    for j in range(len(now.beta)):
        trial.beta[j] *= sqrt(trial.variance[j] / now.variance[j])
    set_residuals(state, trial.beta, state.work.residual)
    if decide(state, move, ratio + _log_marginal(focus, trial, state.work.residual), rng):
        assign(now, trial)
    else:
        _log_marginal(focus, now, focus.residual)


@kernel
def _choose(state: State, focus: Focus, rng: Generator) -> bool:
    """Take the columns of highest priority: a local variance over a squared uniform.

    Given the highest priority t that is left out, a column is in the part with just the chance
    that `visits` gives it at a visibility of 1 / (global t). So the sweep can allow for the choice,
    and a swap leaves its chance as it was.
    """
    now = state.now
    priority = focus.priority
    highest = clear(focus.highest)  # in falling order
    for j in range(len(priority)):
        u = rng.random()
        is_certain = j < len(state.priors.fixed_variance) or u < LEAST_VISITS
        priority[j] = inf if is_certain else exp(now.local[j]) / (u * u)
        place = len(highest)
        while place and priority[j] > highest[place - 1]:
            place -= 1
            if place + 1 < len(highest):
                highest[place + 1] = highest[place]
            highest[place] = priority[j]
    threshold = highest[-1]
    if threshold == highest[-2]:  # too many are certain
        return False
    used = 0
    for j in range(len(priority)):
        if priority[j] > threshold:
            focus.columns[used] = j
            focus.part.tuning.visibility[used] = 1 / (now.scales[GLOBAL] * threshold)
            used += 1
    return True


@kernel
def _gather(state: State, focus: Focus) -> None:
    """Fill the part's system with the chosen columns."""
    whole = state.system
    system = focus.part.system
    columns = focus.columns
    for k in range(len(columns)):
        copy(whole.table[columns[k]], system.table[k])
    if whole.wide:  # and so has no Gram matrix of its own
        set_gram(system.gram, system.table, system.steady)
        return
    for k in range(len(columns)):
        for m in range(len(columns)):
            system.gram[k, m] = whole.gram[columns[k], columns[m]]


@kernel
def _log_marginal(focus: Focus, point: Point, residual: np.ndarray) -> float:
    """Put the part at a point with these residuals. Its response is what the held columns leave."""
    part = focus.part
    copy(point.scales, part.now.scales)
    for k in range(len(focus.columns)):
        j = focus.columns[k]
        part.now.local[k] = point.local[j]
        part.now.variance[k] = point.variance[j]
        part.now.beta[k] = point.beta[j]
    response = part.system.table[-1]
    copy(residual, response)
    add_columns(part.system.table, part.now.beta, 1.0, response)
    forget(part)
    return log_marginal(part, part.now)
