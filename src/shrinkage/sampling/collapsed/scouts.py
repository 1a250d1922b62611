"""Find the modes that heavy-tailed noise allows, with extra chains in warm-up.

A chain that starts from least squares stays where sigma is wide enough for every row. The mass may
lie where the fit passes through one cluster and ignores the rest. So scouts start from such fits,
and hold the tails heavy at first. If they end where the others do, they are dropped. If not, the
modes are weighed, and `mode_warp` crosses between those that matter.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from shrinkage.priors import Gamma
from shrinkage.sampling.collapsed.chain import ONE_MODE, MarkovChain, starting_point
from shrinkage.sampling.collapsed.problem import LEAST_WEIGHT, Problem, density_row
from shrinkage.sampling.collapsed.schedule import Timetable
from shrinkage.sampling.collapsed.state import NOISE, SHAPE, Modes

HELD_ITERATIONS = 40
# The search: at 200 starts, one lies within a cluster of half the rows for up to 6 coefficients.
STARTS = 200
REWEIGHTINGS = 6
MOST_SEARCHED_ROWS = 300
MOST_SEARCHED_COLUMNS = 20
MOST_FOUND = 3
LEAST_CLUSTER = 0.3  # of the rows
NEGLIGIBLE = 10.0  # a fall in the log of a mode's mass
MOST_WARPED = 300  # parameters; with more, no warp would be accepted
APART = 3.0  # standard deviations
LEAST_NOISE = 1e-7  # of the response's spread


class Scout(MarkovChain):
    """A chain whose prior holds the shape at `Family.robust_shape` for its first iterations."""

    def __init__(
        self, problem: Problem, timetable: Timetable, gaps: np.ndarray | None, rng: Generator
    ) -> None:
        """Start at the fit with these residuals, or where other chains do."""
        shape = problem.spec.family.robust_shape or 1.0
        start = starting_point(problem, False, rng)
        start.scales[SHAPE] = shape**2
        stand_in = problem.first
        if gaps is not None:
            sigma, weight = _reweigh(problem, gaps, problem.size)
            stand_in = problem.stand_in(np.maximum(weight, LEAST_WEIGHT), problem.y)
            if problem.learned[NOISE]:
                start.scales[NOISE] = sigma.item() ** 2
        super().__init__(problem, timetable, start, rng)
        self.own_priors = self.priors
        densities = self.priors.densities.copy()
        densities[SHAPE] = density_row(Gamma(100, 100 / shape))
        self.priors = self.priors._replace(densities=densities)
        self.allocate(stand_in, self.whereabouts)

    def match_stand_in(self) -> None:
        if self.iterations >= HELD_ITERATIONS:
            self.priors = self.own_priors
        super().match_stand_in()


def send_scouts(problem: Problem, timetable: Timetable, rng: Generator) -> list[MarkovChain]:
    """Start a scout from least squares, and one from each cluster that a search finds."""
    if problem.spec.family.robust_shape is None:
        return []
    fits = [None, *_search(problem, rng)]
    starts = zip(fits, rng.spawn(len(fits)), strict=True)
    return [Scout(problem, timetable, gaps, own) for gaps, own in starts]


def _search(problem: Problem, rng: Generator) -> list[np.ndarray]:
    """Give the residuals of fits that pass through different clusters. Groups are left out.

    1. Fit many random sets of as many rows as there are columns.
    2. Let each fit settle, by reweighted least squares.
    3. Keep the likeliest that differ, unless normal noise is far likelier.
    """
    family = problem.spec.family
    p = problem.predictors.sum()
    n = len(problem.y)
    if p > MOST_SEARCHED_COLUMNS or n < 2 * p + 4:
        return []
    response = problem.y - problem.offset
    rows = rng.permutation(n)[:MOST_SEARCHED_ROWS]
    whole = problem.x[problem.predictors]
    x = whole[:, rows]
    y = response[rows]
    size = problem.size[rows]
    products = (x[:, None] * x).reshape(p * p, -1).T
    ridge = np.diag(1e-10 * np.mean(x**2, axis=1) + 1e-100)

    def fit(weight: np.ndarray) -> np.ndarray:
        precision = (weight @ products).reshape(-1, p, p) + ridge
        return np.linalg.solve(precision, ((weight * y) @ x.T)[..., None])[..., 0]

    chosen = np.tile(np.arange(len(y)) < p, (STARTS, 1))  # 1
    beta = fit(rng.permuted(chosen, axis=1))

    for _ in range(REWEIGHTINGS):  # 2
        beta = fit(_reweigh(problem, y - beta @ x, size)[1] * size.min() ** 2)

    gaps = y - beta @ x  # 3
    sigma, _ = _reweigh(problem, gaps, size)
    heights = family.log_density(gaps, size, 0.0, sigma, family.robust_shape or 1.0).sum(axis=1)
    plain = (y - fit((size.min() / size[None]) ** 2) @ x) / size
    normal = -np.sum(0.5 + np.log(size * np.sqrt(2 * np.pi * np.mean(plain**2) + 1e-300)))
    left = heights > max(normal, heights.max() - 0.2 * len(y)) - NEGLIGIBLE
    found: list[np.ndarray] = []
    while left.any() and len(found) < MOST_FOUND:
        best = np.argmax(np.where(left, heights, -np.inf))
        found.append(response - beta[best] @ whole)
        distance = np.quantile(abs(gaps - gaps[best]) / size, 1 - LEAST_CLUSTER, axis=1)
        left &= distance > 5 * sigma[best]
    return found


def _reweigh(problem: Problem, gaps: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the sigma of the rows nearest a fit, and every row's weight under heavy tails."""
    family = problem.spec.family
    p = problem.predictors.sum()
    nearest = p + int(LEAST_CLUSTER * (len(size) - p))
    sigma = np.partition(abs(gaps) / size, nearest, axis=-1)[..., nearest, None]
    sigma = np.maximum(sigma, LEAST_NOISE * problem.spec.spread)
    gaps = abs(gaps) + 1e-3 * sigma * size
    _, slope, _ = family.log_kernel(gaps, size, 0.0, sigma, family.robust_shape or 1.0)
    return sigma, sigma**2 * slope / gaps


class Mode(NamedTuple):
    """Chains that agree, and the normal that fits their draws."""

    chains: list[MarkovChain]
    centre: np.ndarray
    root: np.ndarray | None  # unless there are too many parameters
    log_mass: float


def regroup(
    chains: list[MarkovChain], scouts: list[MarkovChain], packed: np.ndarray
) -> list[MarkovChain]:
    """Give new chains in place of ``chains``, spread over the modes that matter.

    ``packed`` holds everyone's draws. All take a stand-in from the main mode, where it is needed
    most. If a warp never takes one out of its own mode, R-hat will show it.
    """
    modes = _modes(chains, scouts, packed)
    main = modes[0]
    modes[1:] = [mode for mode in modes[1:] if mode.log_mass > main.log_mass - NEGLIGIBLE]
    warps = ONE_MODE
    if main.root is None:
        modes = [main]
    elif len(modes) > 1:
        centres = np.array([mode.centre for mode in modes])
        roots = np.array([mode.root for mode in modes])
        warps = Modes(centres, roots, packed=np.zeros((2, centres.shape[1])))
    regrouped = []
    for number, chain in enumerate(chains):
        home = main.chains[number % len(main.chains)]
        places = modes[number % len(modes)].chains
        regrouped.append(home.twin(places[number % len(places)].whereabouts, warps, chain.rng))
    return regrouped


def _modes(chains: list[MarkovChain], scouts: list[MarkovChain], packed: np.ndarray) -> list[Mode]:
    """Sort chains into modes, the heaviest first."""
    everyone = chains + scouts
    problem = chains[0].problem
    watched = _watched(problem, packed)
    numbers = list(range(len(everyone)))
    if problem.learned[NOISE]:
        # Rounded responses tie, and a fit through the ties alone has no noise and unbounded
        # likelihood. That says nothing about the data, so no scout may lead the chains there.
        sunk = packed[..., NOISE].min(axis=1) < 2 * np.log(LEAST_NOISE * problem.spec.spread)
        numbers = [number for number in numbers if number < len(chains) or not sunk[number]]
    groups: list[list[int]] = []
    for number in numbers:
        for group in groups:
            if _agree(watched[group[0]], watched[number]):
                group.append(number)
                break
        else:
            groups.append([number])
    modes = [_mode([everyone[i] for i in group], packed[group]) for group in groups]
    return sorted(modes, key=lambda mode: -mode.log_mass)


def _mode(chains: list[MarkovChain], packed: np.ndarray) -> Mode:
    """Fit a normal. The log mass is the mean log density, plus the normal's entropy."""
    draws = packed[..., :-1].reshape(-1, packed.shape[-1] - 1)
    count, dimension = draws.shape
    centre = draws.mean(axis=0)
    sd = draws.std(axis=0) + 1e-100
    height = np.nan_to_num(packed[..., -1].mean(), nan=-np.inf)
    if dimension > MOST_WARPED:
        return Mode(chains, centre, root=None, log_mass=height + np.log(sd).sum())
    standard = (draws - centre) / sd
    trust = count / (count + 2 * dimension)  # in correlations from so few draws
    correlation = trust * standard.T @ standard / count + (1 - trust) * np.eye(dimension)
    root = np.linalg.cholesky(correlation).T * sd
    return Mode(chains, centre, root, log_mass=height + np.log(np.diag(root)).sum())


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether two chains' means are near each other, by the spread of each."""
    gap = first.mean(axis=0) - second.mean(axis=0)
    return bool(np.all(gap**2 <= APART**2 * np.minimum(first.var(axis=0), second.var(axis=0))))


def _watched(problem: Problem, packed: np.ndarray) -> np.ndarray:
    """Pick the scales and the first coefficients."""
    return packed[..., : problem.learned.sum() + min(len(problem.x), MOST_SEARCHED_COLUMNS)]


def all_agree(problem: Problem, packed: np.ndarray) -> bool:
    """Tell whether every chain is in the first one's mode."""
    first, *others = _watched(problem, packed)
    return all(_agree(first, other) for other in others)
