"""A specification in the compiled code's terms: what all chains share."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkage.families import Family
from shrinkage.model.group_spreads import partial_correlation_priors
from shrinkage.model.specification import Specification
from shrinkage.priors import ScalePrior
from shrinkage.sampling.collapsed import reduction
from shrinkage.sampling.collapsed.reduction import Reduction
from shrinkage.sampling.collapsed.stand_in import addresses
from shrinkage.sampling.collapsed.state import (
    EXPONENT,
    GLOBAL,
    INVERSE_RATE,
    LOCAL,
    NOISE,
    SHAPE,
    SLAB,
    Rows,
    ScalePriors,
    System,
    position,
)
from shrinkage.sampling.collapsed.terms import Terms, arrange, fill_level_columns, nesting

MOST_SIDE = 5_000  # of the matrix that is factorised: the lesser of rows and coefficients
TWIN_CORRELATION = 0.999
SMOOTH_CORRELATION = 0.99
LEAST_SMOOTH = 30  # columns
MOST_CANCELLING_SETS = 8
FEW_EVENTS = 1
MOST_ONE_SIDED = 16
LEAST_ROTATED = 20  # fewer columns are as quick to factorise
LEAST_WEIGHT = 1e-8
POSITIONS = {"sigma": NOISE, "global_scale": GLOBAL, "slab_scale": SLAB}  # any other is the shape


class StandIn(NamedTuple):
    """Weights and a pseudo-response, and all that the compiled code needs of them."""

    reductions: list[Reduction]  # by each group term
    systems: System
    sizes: np.ndarray  # see `Effects`
    rows: Rows


class Problem:
    """The columns, group terms and priors, and the first stand-in.

    Attributes
    ----------
    x
        (p, n): the intercept, and then the columns in ``order``. Between the unshrunk and the
        shrunk come the ``level_columns``, of the terms that take no turn.
    exact
        Whether the noise is normal, so that the first stand-in is the likelihood itself.
    reduced
        Whether one reduction serves for the whole run.
    rotation
        If there is one, its rows are the directions that the systems' columns stand for.
    """

    def __init__(self, spec: Specification) -> None:
        family = spec.family
        self.spec = spec
        self.exact = family.gaussian
        self.terms = arrange(spec)
        self.groupings = self.terms.by_turns
        self.reduced = self.exact and len(self.groupings) == 1
        self.has_local = bool(spec.mixture and spec.mixture.local_scale)
        self.positions = {name: POSITIONS.get(name, SHAPE) for name in spec.scales}
        self.order = np.argsort(spec.columns.shrunk, kind="stable")
        unshrunk = 1 + np.count_nonzero(~spec.columns.shrunk)
        self.level_columns = slice(unshrunk, unshrunk + self.terms.level_count)
        self.x, self.offset = _columns(spec, self.order, self.terms, self.level_columns)
        self.q = len(self.groupings[0].z)

        # Known standard errors are sigma times a known factor, with sigma held at a typical one.
        known = family.additive and not spec.has_sigma
        self.y = spec.design.y
        self.row_power = spec.design.power
        self.size = spec.design.noise_size / (spec.typical_noise if known else 1.0)
        self.noise = (spec.typical_noise or spec.spread) ** 2
        weight, pseudo = self._first_match()
        reductions = self._reduce(weight, pseudo)
        guess = _noise_guess(reductions[0], spec.spread) if spec.has_sigma else 0.0
        self.noise_guess = max(guess, spec.noise_floor)

        p, n = self.x.shape
        one_variance = spec.columns.exchangeable and not self.has_local
        alike = self.reduced and one_variance and not self.terms.as_columns and p > LEAST_ROTATED
        self.diagonal = alike and spec.columns.centred and not (spec.design.group_terms or known)
        self.rotation = None
        columns = self.x
        if self.diagonal or (alike and p > n):
            turned, self.rotation = reduction.principal_components(reductions[0], self.diagonal)
            reductions = [turned]
            columns = turned.table()[:-1]
        power = np.einsum("ji,ji->j", columns, columns) / n
        self.mean_square = np.array([[*power, np.sum(g.z[0] ** 2) / n] for g in self.groupings])

        unshrunk_sd = spec.fixed[1][~spec.columns.shrunk]
        level_sd = np.full(self.terms.level_count, spec.spread)  # a guess; it is learned
        fixed_sd = np.concatenate([[spec.intercept.sigma], unshrunk_sd, level_sd])[: len(power)]
        self.wide = _is_wide(reductions, power, fixed_sd**2, spec.spread)
        self.first = self.stand_in(weight, pseudo, reductions)
        mixture = spec.mixture
        self.priors = ScalePriors(
            densities=self._densities(),
            fixed_variance=fixed_sd**2,
            level_scales=self._level_scales(),
            has_local=self.has_local,
            relative_to_noise=bool(mixture and mixture.relative_to_noise),
            normalised=bool(mixture and mixture.normalised and self.has_local),
            twins=self._twins(len(fixed_sd)),
            cancelling=self._cancelling(),
        )

    def position(self, term: int, row: int, column: int) -> int:
        """Find a term's variance (on the diagonal) or partial correlation among the scales."""
        return position(self.q, term, row, column)

    @cached_property
    def column_scales(self) -> np.ndarray:
        """The positions of the variances of the terms that take no turn."""
        blocks = range(len(self.groupings), len(self.terms.order))
        return np.array([self.position(term, 0, 0) for term in blocks], dtype=np.int64)

    @cached_property
    def predictors(self) -> np.ndarray:
        """Mark the columns that are not group levels."""
        marks = np.ones(len(self.x), dtype=bool)
        marks[self.level_columns] = False
        return marks

    @cached_property
    def learned(self) -> np.ndarray:
        """Mark the scales that have a prior."""
        return self.priors.densities[:LOCAL, EXPONENT] != 0

    @cached_property
    def smooth(self) -> bool:
        """Whether there are many columns and most nearly repeat the last, as in a spectrum."""
        if len(self.x) < LEAST_SMOOTH:
            return False
        sample = self._sample[1:]
        sample = sample - sample.mean(axis=1, keepdims=True)
        sample /= np.linalg.norm(sample, axis=1, keepdims=True) + 1e-300
        with_last = np.vecdot(sample[1:], sample[:-1])
        is_copy = with_last > 1 - 1e-12
        return bool(np.mean((with_last > SMOOTH_CORRELATION) & ~is_copy) > 0.5)

    @cached_property
    def usual(self) -> np.ndarray:
        """Each column's middle value, in a few hundred of the rows."""
        return np.sort(self._sample, axis=1)[:, self._sample.shape[1] // 2]

    @property
    def _sample(self) -> np.ndarray:
        return self.x[:, :: 1 + len(self.offset) // 400]

    @cached_property
    def one_sided(self) -> list[int]:
        """The columns whose unusual rows have hardly any events, or hardly anything else."""
        family = self.spec.family
        if not family.discrete:
            return []
        outcomes = np.array([self.y, self.size - self.y] if family.bounded else [self.y])
        unusual = (column != usual for column, usual in zip(self.x, self.usual, strict=True))
        events = np.array([(outcomes @ rows).min() if rows.any() else np.inf for rows in unusual])
        fewest = np.argsort(events, kind="stable")[:MOST_ONE_SIDED]
        return [int(j) for j in fewest if events[j] <= FEW_EVENTS]

    # Stand-ins

    def _first_match(self) -> tuple[np.ndarray, np.ndarray]:
        """Match the likelihood at each row's own estimate of eta."""
        family = self.spec.family
        y = self.y
        eta = family.row_estimate(y, self.size)
        _, slope, curvature = family.log_kernel(y, self.size, eta, np.sqrt(self.noise), 1.0)
        least = 0.0 if self.exact else LEAST_WEIGHT
        unit = self.row_power * self.noise
        return matching_normal(eta, slope * unit, curvature * unit, least)

    def _reduce(self, weight: np.ndarray, pseudo: np.ndarray) -> list[Reduction]:
        response = pseudo - self.offset
        return [reduction.reduce(self.x, response, weight, each) for each in self.groupings]

    def stand_in(
        self, weight: np.ndarray, pseudo: np.ndarray, reductions: list[Reduction] | None = None
    ) -> StandIn:
        """Reduce the table for these weights, unless that is done, and stack the systems."""
        reductions = reductions or self._reduce(weight, pseudo)
        systems, counts = reduction.stack(
            reductions,
            self.mean_square,
            rows=len(self.offset),
            wide=self.wide,
            diagonal=self.diagonal,
            merge=self.reduced,
        )
        shapes = [(each.levels, each.width) for each in self.groupings]
        sizes = np.column_stack([shapes, counts, self.terms.starts[: len(shapes)]])
        rows = self._rows
        if not self.reduced:
            rows = rows._replace(weight=weight, pseudo=pseudo)
        if len(reductions) > 1:
            basis = np.array([each.basis for each in reductions])
            rows = rows._replace(basis=basis, decoder=reduction.decoder(systems))
        return StandIn(reductions, systems, sizes, rows)

    @cached_property
    def _rows(self) -> Rows:
        """The table for chains that must return to it, without a stand-in."""
        family = self.spec.family
        y = self.y
        wanted = slice(0 if self.reduced else None)
        log_kernel, log_normaliser = [0, 0] if self.exact else addresses(family)
        pairs, multiples = nesting(self.groupings)
        return Rows(
            x=self.x[:, wanted],
            usual=np.empty(0) if self.exact else self.usual,
            offset=self.offset[wanted],
            z=np.array([each.z[:, wanted] for each in self.groupings]),
            codes=np.array([each.codes[wanted] for each in self.groupings]),
            observed=np.array([y[wanted], self.size[wanted], self.row_power[wanted]], dtype=float),
            distinct=np.empty((3, 0))
            if self.exact
            else _distinct(family, y, self.size, self.row_power),
            log_kernel=log_kernel,
            log_normaliser=log_normaliser,
            nesting=pairs,
            multiples=multiples,
            weight=np.empty(0),
            pseudo=np.empty(0),
            basis=np.empty((0, 0, 0)),
            decoder=np.empty((0, 0, 0)),
        )

    # The priors

    def _densities(self) -> np.ndarray:
        spec = self.spec
        blocks = len(self.groupings) + len(self.terms.as_columns)
        densities = np.zeros((self.position(blocks, 0, 0) + 1, EXPONENT + 1))
        for name, (prior, unit) in spec.scales.items():
            densities[self.positions[name]] = density_row(prior, unit)
        if spec.has_sigma:
            # An exact fit has no proper posterior; this counts rounding error as the noise it is.
            rounding = len(self.offset) * spec.noise_floor**2 / 2
            densities[NOISE, INVERSE_RATE] += rounding ** densities[NOISE, EXPONENT]
        if spec.mixture and spec.mixture.local_scale:
            densities[LOCAL] = density_row(spec.mixture.local_scale)
        for t, place in enumerate(self.terms.order):
            term = spec.design.group_terms[place]
            for k in range(len(term.effects)):
                densities[self.position(t, k, k)] = density_row(spec.tau_prior)
            for (j, k), prior in zip(term.pairs, partial_correlation_priors(term), strict=True):
                densities[self.position(t, k, j)] = density_row(prior)
        return densities

    def _level_scales(self) -> np.ndarray:
        levels = np.array([each.levels for each in self.terms.as_columns], dtype=np.int64)
        return np.repeat(self.column_scales, levels)

    def _twins(self, first: int) -> np.ndarray:
        gram = self.first.systems.gram[0, first:, first:] if self.has_local else np.empty((0, 0))
        sizes = np.sqrt(np.diag(gram))
        alike = abs(gram) > TWIN_CORRELATION * np.outer(sizes, sizes)
        return np.argwhere(np.triu(alike, 1)) + first

    def huge_coefficients(self) -> np.ndarray:
        """Give what least squares makes of each column, in cancelling sets; a row for each set."""
        found = self.spec.columns.huge_coefficients[:MOST_CANCELLING_SETS]
        sizes = np.zeros((len(found), self.mean_square.shape[1] - 1))
        for row, each in zip(sizes, found, strict=True):
            own = each.coefficients[self.order]
            own = abs(own if self.rotation is None else self.rotation @ own)
            row[self.predictors[: len(row)]] = [0, *own]
        return sizes

    def _cancelling(self) -> np.ndarray:
        sizes = self.huge_coefficients()
        standardised = sizes * np.sqrt(self.mean_square[0, :-1]) / self.spec.spread
        largest = standardised.max(axis=1, keepdims=True)
        gains = [each.gain for each in self.spec.columns.huge_coefficients[: len(sizes)]]
        return np.column_stack([standardised > 0.1 * largest, 2 * np.log(largest + 1) + 2, gains])


def density_row(prior: ScalePrior, unit: float = 1.0) -> list[float]:
    """Give a row of `ScalePriors.densities`, for ``unit`` times a scale with this prior."""
    return [*prior.density().stretched(unit**prior.exponent), prior.exponent / 2]


def matching_normal(
    eta: np.ndarray, slope: np.ndarray, curvature: np.ndarray, least: float = LEAST_WEIGHT
) -> tuple[np.ndarray, np.ndarray]:
    """Give the weights and pseudo-response of the normal with these derivatives at eta."""
    weight = np.maximum(curvature, least)
    return weight, eta + slope / weight


def _columns(
    spec: Specification, order: np.ndarray, terms: Terms, levels: slice
) -> tuple[np.ndarray, np.ndarray]:
    """Give the intercept and the columns as rows, and eta at the priors' means."""
    columns = spec.columns.matrix()
    x = np.ones((len(order) + terms.level_count + 1, len(columns)))
    unshrunk, shrunk = np.split(order, [levels.start - 1])
    # "clip" spares a copy.
    np.take(columns.T, unshrunk, axis=0, out=x[1 : levels.start], mode="clip")
    np.take(columns.T, shrunk, axis=0, out=x[levels.stop :], mode="clip")
    fill_level_columns(terms, x[levels])
    return x, spec.intercept.mu + columns @ spec.fixed[0]


def _distinct(family: Family, y: np.ndarray, size: np.ndarray, power: np.ndarray) -> np.ndarray:
    """List the responses and sizes for which the normaliser must be computed, and their powers.

    Only its changes with sigma and the shape matter. Where the sizes, or the responses too, make
    no difference to those, one value stands for all.
    """

    def change(y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return family.log_normaliser(y, size, 0.7, 0.4) - family.log_normaliser(y, size, 1.0, 1.0)

    whole = change(y, size)
    if not whole.any():
        return np.empty((3, 0))

    def same(other: np.ndarray) -> bool:
        return np.allclose(whole, other, rtol=1e-9, atol=1e-9)

    if same(change(y, np.ones_like(size))):
        size = np.ones_like(size)
    if same(change(np.full_like(y, y[0]), size)):
        y = np.full_like(y, y[0])
    pairs, which = np.unique(y + 1j * size, return_inverse=True)
    return np.array([pairs.real, pairs.imag, np.bincount(which, power)])


def _is_wide(
    reductions: list[Reduction], power: np.ndarray, fixed_variance: np.ndarray, spread: float
) -> bool:
    """Tell whether to factorise the rows' covariance, and not the coefficients' precision."""
    rows = max(each.within.shape[1] + each.between[0].size for each in reductions)
    if len(power) > max(MOST_SIDE, rows) + 1:
        return True
    return len(power) > 2 * rows and not _lopsided(power, fixed_variance, rows, spread)


def _lopsided(power: np.ndarray, fixed_variance: np.ndarray, rows: int, spread: float) -> bool:
    """Tell whether a few columns would swamp the rest in the covariance of the rows."""
    first = len(fixed_variance)
    fixed = np.sort(power[1:first] * fixed_variance[1:])
    shrunk = np.sort(power[first:])
    return bool(
        fixed.max(initial=0) > 1e9 * max(fixed[:-rows].sum(), spread**2)
        or shrunk.max(initial=0) > 1e9 * shrunk[:-rows].sum() > 0
    )


def _noise_guess(part: Reduction, spread: float) -> float:
    """Guess sigma by least squares within levels, if there are rows to spare."""
    x, y = part.within[:-1], part.within[-1]
    p = len(x)
    if part.spare <= p + 1:
        return spread / 2
    lengths = np.sqrt(np.sum(x**2, axis=1) + np.sum(part.between[:-1] ** 2, axis=(1, 2)))
    ridged = np.vstack([x.T / np.where(lengths > 0, lengths, 1), 1e-12 * np.eye(p)])
    triangle = np.linalg.qr(np.column_stack([ridged, np.append(y, np.zeros(p))]), mode="r")
    return float(abs(triangle[-1, -1]) / np.sqrt(part.spare - p))
