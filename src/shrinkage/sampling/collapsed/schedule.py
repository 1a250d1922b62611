"""Which moves make an iteration: a table from each regime to named steps.

The choice rests on the problem alone, so that runs repeat. `table` prints the regimes, and `steps`
says which moves each name stands for. A comment in square brackets names the workloads, of
`benchmarks/moves.py`, on which a number matters.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkage.sampling.collapsed.problem import Problem
from shrinkage.sampling.collapsed.state import (
    ANY_EFFECT,
    EFFECTS,
    EXPONENT,
    GLOBAL,
    LOCAL,
    NOISE,
    POWER,
    SHAPE,
    SLAB,
    TAIL,
    Move,
    Schedule,
)

LEAST_WARMUP = 100  # [Body Fat]; it doubles until the chains agree
WARMUP_PASSES = 15  # more collapsed passes, for local scales to settle [simulated, p = n, larger]
FEW_ROWS = 1000  # below this, a pass over the rows costs no more than the rest [stackloss]
CAREFUL_EVERY = 8  # [saheart, roaches]
CAREFUL_EVERY_IF_LONG = 32  # [a million yes/no rows, in `benchmarks/timings.py`]
LONG_TABLE = 1e6  # cells
MANY_EFFECTS = 6  # in one group term [random slopes, in `benchmarks/tail.py`]
MANY_ENTRIES = 1000  # of all levels' covariances [VerbAgg, in `benchmarks/sweep.py`]
LEAST_LIGHT_SIDE = 30  # smaller factorisations cost too little to spare [Body Fat, Lasso]
# The side of a factorisation for each conditional pass between collapsed ones. Spending about as
# long on each kind loses at most half, whichever of them the data need.
SIDE_PER_PASS = 33  # [simulated, p = n; riboflavin]
SIDE_PER_PASS_IF_LIGHT = 17  # that pass then moves every scale [simulated, Lasso and R2D2]
SIDE_PER_PASS_IF_FOCUSED = 30  # [large spectra]
LEAST_FOCUS = 40  # shrunk columns [square spectra]
FOCUSED_PER_SWAP = 3  # [large spectra]
COLUMNS_PER_FOCUSED = 11  # nearly twice the share that `LEAST_VISITS` makes certain


class Regime(NamedTuple):
    """The names of the steps in each stage of an iteration; see `Stages`."""

    when: str
    collapsed: tuple[str, ...]
    conditional: tuple[str, ...] = ()
    essential: tuple[str, ...] = ()
    careful: tuple[str, ...] = ()
    focused: tuple[str, ...] = ()


WALKS = (
    Move.RANDOM_WALK,
    Move.WHITENED_WALK,
    Move.EFFECTWISE_WALK,
    Move.EFFECTWISE_WHITENED_WALK,
)
NOISES = ("sigma", "groups", "singletons")
SHARED = ("noncentring", "interweaving", "global", "slab")
LIGHT = ("global", "slab", "sigma") * 2 + ("interweaving",)
ESSENTIAL = (
    "transition",
    "levels",
    "tails",
    *("sigma", "shape") * 2,
    "singletons",
    "few rows",
    "leaps",
    "one-sided",
)
CAREFUL = ("hamiltonian", *SHARED, "spreads", "jumps", "dilations")

REGIMES = {
    "shared": Regime(  # [six groups; simulated, Ridge]
        "Normal noise, and no local scales",
        collapsed=("global", "slab", *NOISES, "dense", "dense", "fresh", "fresh", "jumps"),
    ),
    "light": Regime(
        "Local scales with neither a spike nor heavy tails, on many columns",
        collapsed=("twins", "dense", "fresh", "global", *NOISES),
        conditional=LIGHT,
    ),
    "light, dense": Regime(  # [simulated, Lasso and R2D2]
        "The same with no groups, and over half as many columns as rows",
        collapsed=("twins", "dense", "fresh"),
        conditional=LIGHT,
    ),
    "sparse": Regime(  # [Body Fat; diabetes64]
        "Any other local scales",
        collapsed=("swaps", "sweep", "noncentring", "twins", *NOISES, "jumps"),
        conditional=("noncentring", "global", "slab", "slab", "sigma"),
    ),
    "sparse, grouped": Regime(  # [sleepstudy]
        "The same with groups",
        collapsed=("swaps", "sweep", "noncentring", "twins", *NOISES * 2, "jumps"),
        conditional=("noncentring", "global", "slab", "slab", "sigma"),
    ),
    "sparse, wide": Regime(  # [riboflavin]
        "The same with over twice as many columns as rows",
        collapsed=(
            "half the swaps",
            "sweep",
            "twins",
            *("noncentring", *NOISES, "sigma") * 2,
            "jumps",
        ),
        conditional=("noncentring", "global", "slab", "sigma"),
    ),
    "cancelling": Regime(  # [tecator; smooth spectra, in `benchmarks/tail.py`]
        "Columns cancel or are smooth, so that no coefficient can move alone",
        collapsed=("swaps", *("sweep", *SHARED) * 2, "twins", *NOISES, "jumps"),
        conditional=("noncentring", "slab"),
    ),
    "cancelling, many": Regime(  # [gasoline; large spectra, in `benchmarks/tail.py`]
        "The same with hundreds of columns",
        collapsed=("sweep", *SHARED, *NOISES, "jumps"),
        conditional=("interweaving", "sigma"),
        focused=("swaps and global", "swaps and slab") * 4,
    ),
    "stand-in": Regime(  # [sonar; wdbc]
        "Any other family",
        collapsed=("swaps", "swaps", "sweep", "twins", "noncentring", "global", "slab", "groups"),
        essential=ESSENTIAL,
        careful=("columns", *CAREFUL),  # [Caravan, in `benchmarks/sweep.py`]
    ),
    "stand-in, long": Regime(  # [default; cbpp]
        "The same with so few columns that the rows cost more than a factorisation",
        collapsed=("half the swaps", *("sweep", "twins", *SHARED, "groups") * 2),
        essential=ESSENTIAL,
        careful=("columns", *CAREFUL),
    ),
    "stand-in, wide": Regime(  # [ovarian; Titanic, in `benchmarks/sweep.py`]
        "The same with over twice as many columns as rows, where only small changes pass",
        collapsed=("four swaps", "sweep", "groups"),
        essential=ESSENTIAL,
        careful=("columns", "columns", "hamiltonian") * 2 + CAREFUL,
    ),
}

type Moves = list[tuple[Move, int]]  # each with the position of what it acts on, or 0


class Stages(NamedTuple):
    """One group term's moves; see `Schedule`."""

    collapsed: Moves
    conditional: Moves
    essential: Moves  # corrected moves that every iteration makes
    careful: Moves  # those that a good stand-in seldom needs
    focused: Moves
    joint: Moves  # the same in every regime


class Timetable(NamedTuple):
    """A `Schedule`, with what goes with its rows."""

    schedule: Schedule
    steps: np.ndarray  # the first step size of each move
    statistics: list[str]  # the names of the acceptance rates
    warmup: int
    focus: int  # the columns in each `Focus`


def table() -> str:
    """Give the regimes as a Markdown table."""
    lines = ["| Regime | When | Steps |", "|---|---|---|"]
    for name, (when, *lists) in REGIMES.items():
        named = zip(Regime._fields[1:], lists, strict=True)
        cells = [f"*{stage.title()}:* {', '.join(names)}." for stage, names in named if names]
        lines.append(f"| {name} | {when} | {' '.join(cells)} |")
    return "\n".join(lines)


def regime(problem: Problem) -> str:
    """Name a problem's regime."""
    grouped = bool(problem.spec.design.group_terms)
    if not problem.exact:
        if problem.wide:
            return "stand-in, wide"
        long = _side(problem) ** 2 < max(len(problem.offset), 100)  # [saheart; stackloss]
        return "stand-in, long" if long else "stand-in"
    if not problem.has_local:
        return "shared"
    if _is_light(problem):
        return "light, dense" if _is_dense(problem) and not grouped else "light"
    if problem.smooth or (len(problem.priors.cancelling) and not problem.wide):
        return "cancelling, many" if _focus_size(problem) else "cancelling"
    if problem.wide:
        return "sparse, wide"
    return "sparse, grouped" if grouped else "sparse"


def steps(problem: Problem, term: int) -> dict[str, Moves]:
    """Give the moves that each named step makes in a term's turn: none, if it has no work."""
    p, n = problem.x.shape
    side = _side(problem)
    priors = problem.priors
    family = problem.spec.family
    grouping = problem.groupings[term]
    block = range(problem.position(term, 0, 0), problem.position(term + 1, 0, 0))

    def walks(*positions: int) -> Moves:
        return [(Move.RANDOM_WALK, each) for each in positions if problem.learned[each]]

    def when(wanted: object, kind: Move, target: int = 0, times: int = 1) -> Moves:
        return [(kind, target)] * times if wanted else []

    def after_swaps(position: int) -> Moves:
        swaps = [(Move.INFORMED_SWAP, 0)] * (_focus_size(problem) // FOCUSED_PER_SWAP)
        return swaps + walks(position) if walks(position) else []

    sigma = walks(NOISE)
    many = _has_many_effects(problem, term)
    of_columns = walks(*problem.column_scales)
    covariance = walks(*block)
    if grouping.width > 2:  # [growth curves]
        covariance += [(Move.WHITENED_WALK, each) for _, each in covariance]
    # A run of whitened steps can climb a stand-in's false tail, far enough to lose every digit.
    unchecked = covariance if problem.exact else walks(*block)
    choice = problem.has_local and p > len(priors.fixed_variance) + 1
    swaps = 16 if p > 4 * n else 2 + min(side // 16, 6)  # [gasoline; Body Fat and noise]
    jumps = max(1, 8 - side // 4)  # [cancelling; tecator]
    lonely = sigma and grouping.levels and problem.first.reductions[term].spare < n / 2
    few_rows = sigma and n < FEW_ROWS
    separable = family.discrete and term == 0
    dilations = when(separable, Move.DILATION)
    dilations += when(separable and problem.learned[SLAB], Move.DILATION, GLOBAL)
    one_sided = [(Move.COLUMN_DILATION, j) for j in problem.one_sided]  # [Caravan, in the sweep]
    clustered = family.robust_shape is not None
    leaps = when(clustered, Move.CLUSTER_LEAP, times=4)  # [clustered level]
    for effect in range(grouping.width):
        leaps += when(clustered, Move.LEVEL_LEAP, effect, times=2)  # [clustered group]
    oblique = min(2 * grouping.width * (grouping.width - 1), 12)  # [unlike firms]
    leaps += when(clustered, Move.LEVEL_LEAP, ANY_EFFECT, times=oblique)
    nested = [(Move.NESTED_CENTRING, pair) for pair in range(len(problem.first.rows.nesting))]
    joint = nested * 2 + when(clustered, Move.MODE_WARP, times=8)  # [nested; two lines]
    return {
        "sigma": sigma,
        "shape": walks(SHAPE),
        "global": walks(GLOBAL),
        "slab": walks(SLAB),
        "groups": (_effectwise(problem, term) if many else unchecked) + of_columns,
        "spreads": (walks(*block) if many else covariance) + of_columns,
        "fresh": when(walks(NOISE, GLOBAL, *block) and not many, Move.INDEPENDENCE),
        "singletons": when(lonely, Move.VARIANCE_PARTITION, block[0]),
        "dense": when(_is_dense(problem), Move.VARIANCE_PARTITION, GLOBAL),
        "noncentring": when(problem.has_local, Move.PARTIAL_NONCENTRING, GLOBAL),
        "interweaving": when(problem.has_local, Move.INTERWEAVING),
        "twins": when(True, Move.TWIN_EXCHANGE, times=min(len(priors.twins), 2)),  # [twins]
        "jumps": when(len(priors.cancelling), Move.MODE_JUMP, times=jumps),
        "sweep": when(problem.has_local, Move.SLICE_SWEEP),
        "swaps": when(choice, Move.INFORMED_SWAP, times=swaps),
        "half the swaps": when(choice, Move.INFORMED_SWAP, times=swaps // 2),
        "four swaps": when(choice, Move.INFORMED_SWAP, times=min(swaps, 4)),
        "swaps and global": after_swaps(GLOBAL),
        "swaps and slab": after_swaps(SLAB),
        "transition": [(Move.SURROGATE_TRANSITION, 0)],
        "levels": when(grouping.levels, Move.CRANK_NICOLSON),
        "tails": when(grouping.levels, Move.PRIOR_CRANK_NICOLSON),
        "columns": when(problem.has_local, Move.SURROGATE_BY_COLUMN),
        "hamiltonian": [(Move.SPLIT_HAMILTONIAN, 0)],
        "few rows": [*walks(NOISE, SHAPE), (Move.SPLIT_HAMILTONIAN, 0)] if few_rows else [],
        "dilations": dilations * 2,  # [separated]
        "leaps": leaps,
        "one-sided": one_sided if term == 0 else [],
        "joint": joint if term == 0 else [],
    }


def _has_many_effects(problem: Problem, term: int) -> bool:
    """Tell whether integrating all of a term's effects out, at each step, would cost too much."""
    _, _, levels, width = problem.groupings[term]
    unlike_levels = 0 if problem.exact else levels  # a stand-in weighs no two alike
    return width >= MANY_EFFECTS or (width > 3 and unlike_levels * width**2 > MANY_ENTRIES)


def _effectwise(problem: Problem, term: int) -> Moves:
    """For each effect, move its variance and its correlation with every other."""
    width = problem.groupings[term].width
    moves = []
    for k in range(width):
        own = (Move.EFFECTWISE_WALK, problem.position(term, k, k))
        for j in range(width):
            if problem.learned[problem.position(term, max(j, k), min(j, k))]:
                target = problem.position(term, k, j)
                moves += [(Move.EFFECTWISE_WALK, target)]
                moves += [(Move.EFFECTWISE_WHITENED_WALK, target)] * (problem.exact and j <= k)
        moves += [own]
    return moves * 2


def stages(problem: Problem, term: int) -> Stages:
    """Choose one group term's moves."""
    named = steps(problem, term)
    _, *lists = REGIMES[regime(problem)]
    moves = [[move for name in names for move in named[name]] for names in [*lists, ["joint"]]]
    return Stages(*moves)


def timetable(problem: Problem, choose: Callable[[Problem, int], Stages]) -> Timetable:
    """Lay out every term's moves, as ``choose`` gives them; `stages` is the usual choice."""
    chosen = [choose(problem, term) for term in range(len(problem.groupings))]
    sizes: list[float] = []
    statistics: dict[str, int] = {}

    def tally(kind: Move, prefix: str) -> int:
        if kind == Move.SLICE_SWEEP:  # it never rejects
            return 0
        proposal = Move.RANDOM_WALK <= kind <= Move.MODE_JUMP  # which any stage can make
        name = prefix + kind.name.lower() if proposal else kind.name.lower()
        return statistics.setdefault(f"acceptance_{name}", len(statistics))

    def rows(lists: list[Moves], prefix: str = "") -> np.ndarray:
        """Pad with `Move.NONE`. A term's repeats of one move share a step size."""
        out = np.zeros((len(lists), max(map(len, lists)), 4), dtype=np.int64)
        for own, moves in zip(out, lists, strict=True):
            slots = {move: len(sizes) + k for k, move in enumerate(dict.fromkeys(moves))}
            sizes.extend(_first_step(problem, *move) for move in slots)
            for row, (kind, target) in zip(own, moves, strict=False):
                row[:] = kind, target, slots[kind, target], tally(kind, prefix)
        return out

    conditional = [each.conditional for each in chosen]
    passes, every = _rhythm(problem) if any(conditional) else (0, 1)
    schedule = Schedule(
        corrected=rows([each.essential + each.careful for each in chosen], "transported_"),
        collapsed=rows([each.collapsed for each in chosen]),
        conditional=rows(conditional, "conditional_"),
        focused=rows([each.focused for each in chosen], "focused_"),
        joint=rows([[move for each in chosen for move in each.joint]])[0],
        essential=max(len(each.essential) for each in chosen),
        careful_every=CAREFUL_EVERY if problem.x.size < LONG_TABLE else CAREFUL_EVERY_IF_LONG,
        conditional_passes=passes,
        collapse_every=every,
    )
    warmup = LEAST_WARMUP + (WARMUP_PASSES * every if problem.has_local else 0)
    focus = _focus_size(problem) if chosen[0].focused else 0
    return Timetable(schedule, np.array(sizes), list(statistics), warmup, focus)


def _rhythm(problem: Problem) -> tuple[int, int]:
    """Give the conditional passes in an iteration, and the iterations for each collapsed pass."""
    if regime(problem) == "cancelling":
        return 1, 1
    if regime(problem) == "cancelling, many":
        return 1, max(2, _side(problem) // SIDE_PER_PASS_IF_FOCUSED)
    light = _is_light(problem)
    per_pass = SIDE_PER_PASS
    if light and not (problem.wide or problem.spec.design.group_terms):
        per_pass = SIDE_PER_PASS_IF_LIGHT
    every = max(1, _side(problem) // per_pass)
    single = light or (problem.wide and every == 1)  # [gasoline]
    return 1 if single else 2, every


def _side(problem: Problem) -> int:
    _, columns, rows = problem.first.systems.table.shape
    return rows if problem.wide else columns - 1


def _focus_size(problem: Problem) -> int:
    """Give the columns in a `Focus`, or 0 if the model allows none or one would spare no work."""
    p = len(problem.x)
    size = len(problem.priors.fixed_variance) + max(LEAST_FOCUS, p // COLUMNS_PER_FOCUSED)
    allowed = problem.reduced and problem.q == 1 and not problem.priors.normalised
    return size if allowed and size <= min(p / 4, 2 * _side(problem)) else 0


def _is_dense(problem: Problem) -> bool:
    """Tell whether there are so many shrunk columns that they can pass for noise."""
    p, n = problem.x.shape
    return bool(problem.learned[NOISE] and problem.learned[GLOBAL] and 2 * p > n)


def _is_light(problem: Problem) -> bool:
    """Priors neither spiked nor heavy-tailed, on columns of like size, have no modes to escape."""
    priors = problem.priors
    density = priors.densities[LOCAL]
    if density[POWER] * density[EXPONENT] < 0.5 or density[TAIL] or len(priors.cancelling):
        return False
    sizes = problem.mean_square[0, len(priors.fixed_variance) : -1]
    return _side(problem) >= LEAST_LIGHT_SIDE and sizes.max() < 1e4 * np.median(sizes)


def _first_step(problem: Problem, kind: Move, target: int) -> float:
    """Guess a step of about two posterior sds, from how many values inform it. Warm-up tunes it."""
    p, n = problem.x.shape
    if kind == Move.DILATION:
        return float(min(0.3, 5 / np.sqrt(n)))
    if kind == Move.INTERWEAVING or (kind, target) == (Move.RANDOM_WALK, GLOBAL):
        return float(np.sqrt(20 / (min(p, n) + 1)))
    if kind not in WALKS or target == SLAB:
        return 1.5
    if target >= EFFECTS:
        terms = problem.groupings + problem.terms.as_columns
        levels = terms[(target - EFFECTS) // problem.q**2].levels
        return float(np.sqrt(20 / (levels + 1)))
    spare = problem.first.reductions[0].spare
    return float(np.sqrt((12 if target == NOISE else 80) / (spare + 2)))
