"""One iteration after another, behind the only two entry points from Python."""

from math import nan
from pathlib import Path

from numpy.random import Generator

from shrinkage import elementary
from shrinkage.compiling import entry_point, kernel
from shrinkage.sampling.collapsed.corrected import corrected_pass
from shrinkage.sampling.collapsed.effects import begin_turn, draw_effects, nested_centring, predict
from shrinkage.sampling.collapsed.focus import focused_pass
from shrinkage.sampling.collapsed.linear import clear, copy
from shrinkage.sampling.collapsed.modes import log_posterior, mode_warp, pack
from shrinkage.sampling.collapsed.native import refer
from shrinkage.sampling.collapsed.passes import collapsed_pass, conditional_pass
from shrinkage.sampling.collapsed.scales import QUARTER_TURN, learn_bulk, local_total, step_size
from shrinkage.sampling.collapsed.stand_in import evaluate, learn_moments
from shrinkage.sampling.collapsed.state import (
    ETA,
    GLOBAL,
    KIND,
    LEVELS,
    NOW,
    START,
    WIDTH,
    Focus,
    Move,
    Record,
    State,
    System,
    in_turn,
)
from shrinkage.sampling.collapsed.system import draw_coefficients

CLIMBING = 16  # the first iterations of warm-up
SOURCES = [*Path(__file__).parent.glob("*.py"), Path(elementary.__file__)]


@entry_point(*SOURCES)
def advance_reduced(
    whole: State, focus: Focus, record: Record, start: int, thin: int, rng: Generator
) -> None:
    """Fill the record, for normal noise and at most one group term. The rows are not needed."""
    state = refer(whole)
    for draw in range(len(record.beta)):
        for iteration in range(start + draw * thin, start + (draw + 1) * thin):
            _normal_turn(state, iteration, rng)
            if len(focus.columns):
                focused_pass(state, refer(focus), rng)
            if state.tuning.on[0]:
                learn_bulk(state, iteration)
        if record.effects.shape[1]:
            draw_effects(state, rng)
        _write(state, refer(record), draw)


@entry_point(*SOURCES)
def advance_by_row(
    whole: State, systems: System, record: Record, start: int, thin: int, rng: Generator
) -> None:
    """Fill the record, for any model. Each group term takes a turn."""
    state = refer(whole)
    terms = len(state.effects.sizes)
    if state.rows.log_kernel:
        evaluate(state, state.now, NOW)
    for draw in range(len(record.beta)):
        for iteration in range(start + draw * thin, start + (draw + 1) * thin):
            careful = iteration < CLIMBING or iteration % state.schedule.careful_every == 0
            for term in range(terms):
                turn = state if terms == 1 else refer(in_turn(whole, systems, term))
                careful = _take_turn(turn, iteration, careful, rng)
            _end_iteration(state, iteration, rng)
        _write(state, refer(record), draw)
        if record.packed.shape[1]:
            pack(state, record.packed[draw])
            record.packed[draw, -1] = log_posterior(state, state.now, NOW)


@kernel
def _normal_turn(state: State, iteration: int, rng: Generator) -> None:
    """Update the scales and the coefficients, with the term's effects integrated out."""
    if iteration % state.schedule.collapse_every == 0:
        collapsed_pass(state, False, rng)
        draw_coefficients(state, rng)
    for _ in range(state.schedule.conditional_passes):
        conditional_pass(state, rng)


@kernel
def _take_turn(state: State, iteration: int, careful: bool, rng: Generator) -> bool:
    """Update all but the other terms' effects; say whether their turns must be ``careful``."""
    term = state.system.term
    if len(state.effects.sizes) > 1:
        begin_turn(state)
    if not state.rows.log_kernel:
        _normal_turn(state, iteration, rng)
        _draw_effects_and_predict(state, rng)
    elif iteration == 0:  # start from a draw of the stand-in's
        draw_coefficients(state, rng)
        _draw_effects_and_predict(state, rng)
        evaluate(state, state.now, NOW)
    else:
        careful |= step_size(state, state.schedule.corrected[term, 0]) < QUARTER_TURN
        corrected_pass(state, careful, iteration < CLIMBING, rng)
    return careful


@kernel
def _draw_effects_and_predict(state: State, rng: Generator) -> None:
    draw_effects(state, rng)
    effects = state.effects.values[state.system.term]
    predict(state, state.now.beta, effects, state.fitted.by_row[NOW, ETA])


@kernel
def _end_iteration(state: State, iteration: int, rng: Generator) -> None:
    """Make the moves that belong to no one term, and learn from where the chain now is."""
    moves = state.schedule.joint
    for turn in range(len(moves)):
        if moves[turn, KIND] == Move.NESTED_CENTRING:
            nested_centring(state, moves[turn], rng)
        else:
            mode_warp(state, moves[turn], rng)
    if state.tuning.on[0]:
        learn_bulk(state, iteration)
        if state.rows.log_kernel:
            learn_moments(state)


@kernel
def _write(state: State, record: Record, draw: int) -> None:
    """Record a draw, and reset the counts."""
    now = state.now
    copy(now.beta, record.beta[draw])
    copy(now.scales, record.scales[draw])
    record.scales[draw, GLOBAL] *= local_total(state, now)
    for j in range(record.local.shape[1]):
        record.local[draw, j] = now.local[len(state.priors.fixed_variance) + j]
    if record.effects.shape[1]:
        _write_effects(state, record, draw)
    tally = state.tuning.tally
    for move in range(len(tally)):
        accepted, tries = tally[move]
        record.statistics[draw, move] = accepted / tries if tries else nan
        clear(tally[move])
    record.statistics[draw, -1] = state.work.failures[0]
    state.work.failures[0] = 0


@kernel
def _write_effects(state: State, record: Record, draw: int) -> None:
    """Record the group effects in the data's units, without their padding."""
    effects = state.effects
    q = len(state.work.root)
    for term in range(len(effects.sizes)):
        levels = effects.sizes[term, LEVELS]
        width = effects.sizes[term, WIDTH]
        values = effects.values[term]
        out = clear(record.effects[draw, effects.sizes[term, START] :][: levels * width])
        for k in range(width):
            for j in range(k, width):
                unit = effects.units[term, k, j]
                for level in range(levels):
                    out[level * width + k] += unit * values[level * q + j]
