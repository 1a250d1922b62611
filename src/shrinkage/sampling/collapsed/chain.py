"""One chain: where it starts, the memory that it works in, and its stand-in."""

import copy
import time
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from shrinkage.sampling.collapsed.iteration import advance_by_row, advance_reduced
from shrinkage.sampling.collapsed.problem import Problem, StandIn, matching_normal
from shrinkage.sampling.collapsed.scales import prior_variance
from shrinkage.sampling.collapsed.schedule import Timetable
from shrinkage.sampling.collapsed.state import (
    ETA,
    GLOBAL,
    LOCAL,
    NOISE,
    NOW,
    SHAPE,
    SLAB,
    TAIL,
    Algebra,
    Effects,
    Fitted,
    Focus,
    Inverse,
    Modes,
    Point,
    Record,
    State,
    System,
    Tuning,
    pick,
)

SECONDS_PER_CALL = 0.1  # compiled code cannot be interrupted, so it runs in short spells
FIRST_SPELL = 400_000  # cells of the table, times iterations
ONE_MODE = Modes(centres=np.empty((0, 0)), roots=np.empty((0, 0, 0)), packed=np.empty((2, 0)))


class Whereabouts(NamedTuple):
    """Where a chain is: what stays when its stand-in, and so its memory, is replaced."""

    point: Point
    effects: np.ndarray
    eta: np.ndarray


def starting_point(problem: Problem, huge: bool, rng: Generator) -> Point:
    """Scatter plausible scales, so that R-hat means something.

    A ``huge`` start has the scales that cancelling columns need, if there are any.
    """
    spec = problem.spec
    p = problem.mean_square.shape[1] - 1
    scales = np.ones(len(problem.learned))
    scales[NOISE] = problem.noise
    scales[SLAB] = np.inf
    if spec.has_sigma:
        scatter = np.sqrt(12 / (problem.first.reductions[0].spare + 2))
        scales[NOISE] = problem.noise_guess**2 * np.exp(scatter * rng.normal())
    for name, which in problem.positions.items():
        if which in (SHAPE, SLAB):
            scales[which] = np.median(spec.scales[name].prior.draw(rng, 5)) ** 2
    for term, grouping in enumerate(problem.groupings + problem.terms.as_columns):
        for k in range(grouping.width):
            reach = np.mean(grouping.z[k] ** 2) or 1.0
            typical = spec.spread**2 / (4 * reach)
            scales[problem.position(term, k, k)] = typical * np.exp(rng.normal())
    point = Point(scales=scales, local=np.zeros(p), variance=np.zeros(p), beta=np.zeros(p))
    if spec.mixture:
        _start_shrinkage(problem, point, rng)
        if huge and spec.columns.huge_coefficients:
            _start_huge(problem, point)
    point.variance[:] = prior_variance(scales[GLOBAL], np.exp(point.local), scales[SLAB])
    point.variance[: len(problem.priors.fixed_variance)] = problem.priors.fixed_variance
    point.variance[problem.level_columns] = scales[problem.priors.level_scales]
    return point


def _start_shrinkage(problem: Problem, point: Point, rng: Generator) -> None:
    """Let the shrunk columns explain about a quarter of the response, and none of them more."""
    first = len(problem.priors.fixed_variance)
    sizes = problem.mean_square[0, first:-1]
    sizes = np.where(sizes > 1e-20 * sizes.max(), sizes, sizes.max()) + 1e-300
    typical = np.median(sizes) if problem.has_local else np.mean(sizes)
    overall = min(problem.spec.spread**2 / (4 * len(sizes) * typical), 1e50)
    point.scales[GLOBAL] = overall * np.exp(rng.normal())
    if problem.has_local:
        point.local[first:] = np.minimum(np.log(typical / sizes), 0) + rng.normal(size=len(sizes))


def _start_huge(problem: Problem, point: Point) -> None:
    """Raise the shared scales to what cancelling columns need, and keep the others small."""
    priors = problem.priors
    needed = problem.huge_coefficients().max(axis=0) ** 2
    ordinary = point.scales[GLOBAL] * np.exp(point.local)
    for which in (GLOBAL, SLAB):
        point.scales[which] = max(point.scales[which], needed.max())
    if priors.normalised or priors.densities[LOCAL, TAIL]:
        point.local[:] = np.log(np.maximum(ordinary, needed) / point.scales[GLOBAL])


class MarkovChain:
    """A chain that can be run on, on any one thread at a time."""

    def __init__(
        self, problem: Problem, timetable: Timetable, start: Point, rng: Generator
    ) -> None:
        self.problem = problem
        self.timetable = timetable
        self.rng = rng
        self.iterations = 0
        self.priors = _plain(problem.priors)
        self.modes = ONE_MODE
        sharpness = np.sum(problem.first.systems.table[0, :-1] ** 2, axis=1)
        log_scales = np.log(np.minimum(start.scales, 1e100))
        self.tuning = Tuning(
            on=np.ones(1, dtype=bool),
            steps=np.column_stack([timetable.steps, np.zeros_like(timetable.steps)]),
            bulk=np.array([log_scales, np.full(len(log_scales), 0.25)]),
            sharpness=sharpness,
            visibility=sharpness / start.scales[NOISE],
            tally=np.zeros((len(timetable.statistics), 2)),
        )
        self.allocate(problem.first, Whereabouts(start, np.zeros(1), problem.first.rows.offset))

    @property
    def whereabouts(self) -> Whereabouts:
        """Where the chain is."""
        state = self.state
        return Whereabouts(state.now, state.effects.values, state.fitted.by_row[NOW, ETA])

    def allocate(self, stand_in: StandIn, at: Whereabouts) -> None:
        """Take up a stand-in, with a new `State` whose every array is sized for it.

        Nothing else makes or changes a state, so the work arrays cannot differ from the systems.
        """
        problem = self.problem
        systems = _plain(stand_in.systems)
        if problem.q > 1 or len(problem.groupings) > 1:  # `weigh` and `begin_turn` write to it
            systems = systems._replace(table=systems.table.copy())
        if len(problem.groupings) > 1:  # no blocks are merged, and `begin_turn` sets them
            levels = systems.levels.copy()
            systems = systems._replace(levels=levels, blocks=levels)
        self.stand_in = stand_in
        self.systems = systems
        self.state = State(
            system=pick(systems, stand_in.sizes, 0),
            priors=self.priors,
            schedule=self.timetable.schedule,
            rows=_plain(stand_in.rows),
            modes=self.modes._replace(packed=self.modes.packed.copy()),
            now=_copied(at.point),
            trial=_copied(at.point),
            tuning=self.tuning,
            work=_algebra(systems),
            inverse=_inverse(systems),
            effects=_effects(problem, stand_in, at),
            fitted=_fitted(stand_in, at),
        )
        if problem.reduced:
            self.focus = _focus(self.state, self.timetable.focus)

    def twin(self, at: Whereabouts, modes: Modes, rng: Generator) -> Self:
        """Give a chain with this one's stand-in and tuning, somewhere else."""
        other = copy.copy(self)
        other.tuning = _copied(self.tuning)
        other.modes = modes
        other.rng = rng
        other.allocate(self.stand_in, at)
        return other

    def advance(self, record: Record, thin: int, tick: Callable[[int], bool]) -> None:
        """Fill a record. ``tick`` hears of finished iterations, and says whether to go on."""
        cells = self.systems.table.size + self.state.rows.x.size
        spell = max(1, FIRST_SPELL // (cells * thin))
        done = 0
        while done < len(record.beta):
            began = time.perf_counter()
            part = Record(*(each[done : done + spell] for each in record))
            if self.problem.reduced:
                advance_reduced(self.state, self.focus, part, self.iterations, thin, self.rng)
            else:
                advance_by_row(self.state, self.systems, part, self.iterations, thin, self.rng)
            done += spell
            self.iterations += len(part.beta) * thin
            if not tick(len(part.beta) * thin):
                return
            pace = SECONDS_PER_CALL / (time.perf_counter() - began + 1e-9)
            spell = max(1, int(spell * min(pace, 10)))

    def match_stand_in(self) -> None:
        """Match the stand-in to each row's regression of slope on eta, since the last one.

        Where eta has hardly moved, the mean curvature takes the place of that regression.
        """
        eta, slope, curvature, variance, covariance = self.state.fitted.moments
        little = 0.01 * self.state.now.scales[NOISE]
        curvature = (little * curvature + np.maximum(-covariance, 0)) / (little + variance)
        weight, pseudo = matching_normal(eta, slope, curvature)
        self.allocate(self.problem.stand_in(weight, pseudo), self.whereabouts)
        adjustments = self.tuning.steps[:, 1]
        np.minimum(adjustments, 6, out=adjustments)  # what the old one taught counts for less


def _plain[Fields: tuple](fields: Fields) -> Fields:
    """Lay every array out alike, so that an entry point has one signature and is compiled once."""
    arrays = (np.ascontiguousarray(x) if isinstance(x, np.ndarray) else x for x in fields)
    return type(fields)(*arrays)


def _copied[Arrays: tuple](arrays: Arrays) -> Arrays:
    return type(arrays)(*map(np.copy, arrays))


def _dimensions(systems: System) -> tuple[int, int, int]:
    """Give p, m, and the side of the matrix that is factorised."""
    width, m = systems.table.shape[-2:]
    return width - 1, m, m if systems.wide else width - 1


def _algebra(systems: System) -> Algebra:
    p, m, side = _dimensions(systems)
    q, _, kinds = systems.loadings.shape[-3:]
    square = (0, 0) if systems.diagonal else (side, side)
    return Algebra(
        weight=np.ones(m),
        residual=np.zeros(m),
        noise=np.zeros(p + m),
        weighed=np.full(q * q + 3, np.nan),
        products=np.zeros((2 if systems.wide else 1, *square)),
        product_keys=np.full((2, p), np.nan),
        factor=np.zeros((side, side)),
        solved=np.zeros(side),
        factored=np.full(p + 1, np.nan),
        failures=np.zeros(1),
        root=np.zeros((q, q)),
        scaled=np.zeros((p, m)),
        by_side=np.zeros(side),
        one_level=np.zeros(q),
        by_kind=np.zeros((q + 1, kinds)),
        block_roots=np.zeros((2, q, q, kinds)),
        bands=np.zeros((q, m - systems.steady)),
    )


def _inverse(systems: System) -> Inverse:
    p, _, side = _dimensions(systems)
    return Inverse(
        matrix=np.zeros((0, 0) if systems.diagonal else (side, side)),
        vector=np.zeros(side),
        precision=np.zeros(p),
        moments=np.zeros((2, p)),
        trial=np.zeros((2, p)),
        crossed=np.zeros((2, p)),
        gain=np.zeros(p),
    )


def _focus(state: State, size: int) -> Focus:
    p, m, _ = _dimensions(state.system)
    table = np.zeros((size + 1, m))
    system = state.system._replace(table=table, gram=np.zeros((size, size)), wide=False)
    now = Point(state.now.scales.copy(), *np.zeros((3, size)))
    part = state._replace(
        system=system,
        now=now,
        tuning=state.tuning._replace(visibility=np.zeros(size)),
        work=_algebra(system),
        inverse=_inverse(system),
    )
    return Focus(
        part=part,
        columns=np.zeros(size, dtype=np.int64),
        priority=np.zeros(p),
        highest=np.zeros(size + 1),
        residual=np.zeros(m),
    )


def _effect_count(systems: System) -> int:
    """Give G q. Without groups, all rows count as one level."""
    return max(systems.levels.shape[2], 1)


def _effects(problem: Problem, stand_in: StandIn, at: Whereabouts) -> Effects:
    terms, q, _, kinds = stand_in.systems.loadings.shape
    count = _effect_count(stand_in.systems)
    units = np.zeros((terms, q, q))
    for own, place in zip(units, problem.terms.order, strict=False):
        each = problem.spec.effect_units[place]
        own[: len(each), : len(each)] = each
    return Effects(
        values=np.full((terms, count), at.effects),
        standard=np.zeros(count),
        gain=np.zeros((q, q, kinds)),
        root=np.zeros((q, q, kinds)),
        inverse_root=np.zeros((q, q, kinds)),
        conditioned=np.full(q * q + 2, np.nan),
        units=units,
        sizes=np.ascontiguousarray(stand_in.sizes),
        residual=np.zeros(count),
        whitened=np.zeros((q, count // q)),
        by_effect=np.zeros((3, count)),
    )


def _fitted(stand_in: StandIn, at: Whereabouts) -> Fitted:
    p, _, _ = _dimensions(stand_in.systems)
    rows = stand_in.rows
    n = len(rows.offset)
    by_row = np.zeros((2, 4, n))
    by_row[NOW, ETA] = at.eta
    return Fitted(
        by_row=by_row,
        total=np.zeros(2),
        likelihood=np.zeros(1),
        trial_effects=np.zeros(_effect_count(stand_in.systems)),
        others=rows.offset.copy(),
        normaliser=np.full(3, np.nan),
        moments=np.zeros((5, n if rows.log_kernel else 0)),
        counted=np.zeros(1),
        before=_copied(at.point),
        residual=np.zeros(n),
        by_column=np.zeros((4, p)),
    )
