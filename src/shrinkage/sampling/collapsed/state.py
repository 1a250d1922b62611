"""What the compiled code reads and writes. `chain.allocate` gives every array its size.

Shapes use p columns (the intercept first, then those with a fixed prior), n rows of the table,
m rows after reduction, and q effects in each of a group term's G levels. An array marked *scratch*
means nothing between moves, and its comment names all who write to it.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from shrinkage.compiling import kernel

# Positions in `Point.scales` and rows of `ScalePriors.densities`. From EFFECTS on, each group term
# has a q x q block: variances on the diagonal and, below it, (1 + r) / (1 - r) of partial
# correlations r.
NOISE, SHAPE, GLOBAL, SLAB, EFFECTS = range(5)
LOCAL = -1  # the last density is that of the local variances

# The columns of `ScalePriors.densities`: a `Density`, and the power of the variance that it is
# stated for. That is 0 for a scale that is not learned.
POWER, TAIL, KNEE, RATE, INVERSE_RATE, EXPONENT = range(6)

# A scheduled move is a row of integers: its kind, what it acts on, and its rows in `Tuning`.
KIND, TARGET, STEP, TALLY = range(4)
ANY_EFFECT = -1  # a target of `level_leap`

# The first two axes of `Fitted.by_row`.
NOW, TRIAL = range(2)
ETA, EXCESS, SLOPE, CURVATURE = range(4)

# The columns of `Effects.sizes`.
LEVELS, WIDTH, KINDS, BLOCKS, START = range(5)


@register_jitable
def position(q: int, term: int, row: int, column: int) -> int:
    """Find an entry of a group term's block among the scales."""
    return EFFECTS + (term * q + row) * q + column


class Move(IntEnum):
    """The kinds of move. Each has a function of the same name, or is one of `effectwise_pass`."""

    NONE = 0
    RANDOM_WALK = 1
    INDEPENDENCE = 2
    VARIANCE_PARTITION = 3
    PARTIAL_NONCENTRING = 4
    INTERWEAVING = 5
    TWIN_EXCHANGE = 6
    MODE_JUMP = 7
    INFORMED_SWAP = 8
    SLICE_SWEEP = 9
    SURROGATE_TRANSITION = 10
    SPLIT_HAMILTONIAN = 11
    CRANK_NICOLSON = 12
    DILATION = 13
    NESTED_CENTRING = 14
    SURROGATE_BY_COLUMN = 15
    CLUSTER_LEAP = 16
    LEVEL_LEAP = 17
    MODE_WARP = 18
    COLUMN_DILATION = 19
    WHITENED_WALK = 20
    EFFECTWISE_WALK = 21
    EFFECTWISE_WHITENED_WALK = 22
    PRIOR_CRANK_NICOLSON = 23


class Schedule(NamedTuple):
    """The moves of one iteration. The first four arrays list them for each group term."""

    collapsed: np.ndarray  # with the coefficients and the term's effects integrated out
    conditional: np.ndarray  # given the coefficients
    corrected: np.ndarray  # under the true likelihood; the first is the surrogate transition
    focused: np.ndarray  # given all coefficients but those of a `Focus`
    joint: np.ndarray  # one list, of moves that change several terms at once
    essential: int  # how many corrected moves are needed however good the stand-in is
    careful_every: int  # how often the rest are made, if fresh draws from it are mostly accepted
    conditional_passes: int
    collapse_every: int


class Tuning(NamedTuple):
    """What a chain learns in warm-up, and then holds fixed; and its counts since the last draw."""

    on: np.ndarray  # (1,) whether it is learning
    steps: np.ndarray  # (moves, 2) each move's step size, and how often that was adjusted
    bulk: np.ndarray  # (2, scales) the mean and variance of each log scale
    sharpness: np.ndarray  # (p,) the precision that the rows give a coefficient, times sigma^2
    visibility: np.ndarray  # (p,) that precision when the other coefficients are unknown
    tally: np.ndarray  # (statistics, 2) acceptances and tries


class ScalePriors(NamedTuple):
    """The priors on the scales."""

    densities: np.ndarray  # (scales + 1, 6)
    fixed_variance: np.ndarray  # of the columns that are not shrunk
    level_scales: np.ndarray  # the last of those are group levels; the positions of their variances
    has_local: bool
    relative_to_noise: bool
    normalised: bool
    twins: np.ndarray  # (pairs, 2) shrunk columns that are nearly the same
    cancelling: np.ndarray  # (sets, p + 2) which columns cancel, then `mode_jump`'s two distances


class Point(NamedTuple):
    """One value of the parameters, but for the group effects."""

    scales: np.ndarray  # squared; the global one is before any normalising of the local ones
    local: np.ndarray  # (p,) the logs of the local variances
    variance: np.ndarray  # (p,) of each coefficient, given the scales
    beta: np.ndarray  # (p,)


class System(NamedTuple):
    """A normal regression with one group term integrated out.

    Its first ``steady`` rows have variance sigma^2. The others come in blocks of q, with covariance
    sigma^2 I + R Sigma R', where Sigma is the effects' covariance and R is set by the block's kind.
    Each array of rows holds the columns, one after another, and then the response.
    """

    table: np.ndarray  # (p + 1, m) all rows; if q > 1, `weigh` decorrelates the blocks in place
    blocks: np.ndarray  # (p + 1, m - steady) the blocks as they were
    levels: np.ndarray  # (p + 1, G q) one block for each level, before like blocks were merged
    block_kind: np.ndarray
    level_kind: np.ndarray
    loadings: np.ndarray  # (q, q, kinds) R, which is upper triangular
    counts: np.ndarray  # (kinds,) levels of each kind
    gram: np.ndarray  # (p, p) of the steady rows, unless the system is wide
    mean_square: np.ndarray  # (p + 1,) of each column of the table, then of the term's first effect
    steady: int
    rows: int  # n
    term: int
    wide: bool  # factorise the rows' covariance, not the coefficients' precision
    diagonal: bool  # column j is zero but for row j, so nothing needs factorising


@register_jitable
def pick(systems: System, sizes: np.ndarray, term: int) -> System:
    """Take one term's system from a stack of them."""
    return System(
        table=systems.table[term],
        blocks=systems.blocks[term],
        levels=systems.levels[term],
        block_kind=systems.block_kind[term, : sizes[term, BLOCKS]],
        level_kind=systems.level_kind[term, : sizes[term, LEVELS]],
        loadings=systems.loadings[term],
        counts=systems.counts[term, : sizes[term, KINDS]],
        gram=systems.gram[term],
        mean_square=systems.mean_square[term],
        steady=systems.steady,
        rows=systems.rows,
        term=term,
        wide=systems.wide,
        diagonal=systems.diagonal,
    )


class Algebra(NamedTuple):
    """A chain's work on a `System`. Its side is m if that is wide, and p if not.

    `in_turn` shortens the first three arrays. Each result is kept with the values that it was
    worked out for, which are NaN at first.
    """

    weight: np.ndarray  # (m,) each row's precision
    residual: np.ndarray  # (m,) scratch: `misfit`, `log_marginal`, `regress` and `focused_pass`
    noise: np.ndarray  # (p + m,) scratch: the perturbations that `perturbed_mean` is given
    weighed: np.ndarray  # the weights' key for `is_unchanged`, then the log determinant
    products: np.ndarray  # (2, side, side) X D X' for two D if wide; else scratch of `invert`
    product_keys: np.ndarray  # (2, p) those D
    factor: np.ndarray  # (side, side) the Cholesky factor of C if wide, else of A
    solved: np.ndarray  # (side,) C^-1 y if wide, else the coefficients' mean
    factored: np.ndarray  # (p + 1,) the variances of those two, then the log marginal
    failures: np.ndarray  # (1,) factorisations that failed since the last draw
    root: np.ndarray  # (q, q) scratch: what `covariance_root` last gave
    scaled: np.ndarray  # (p, m) scratch: weighted columns, in `log_marginal` and `invert`
    by_side: np.ndarray  # (side,) scratch: `log_marginal`, and a rank-one update's direction
    one_level: (
        np.ndarray
    )  # (q,) scratch: `condition`, `log_effects_density`, `prior_crank_nicolson`
    by_kind: np.ndarray  # (q + 1, kinds) scratch: `weigh` and `condition`
    block_roots: np.ndarray  # (2, q, q, kinds) scratch of `weigh`: factors, and their inverses
    bands: np.ndarray  # (q, m - steady) scratch of `weigh`, which leaves the zeros between blocks


class Inverse(NamedTuple):
    """What `invert` sets, and a run of swaps or a sweep keeps up to date; see `sweep`."""

    matrix: np.ndarray  # (side, side)
    vector: np.ndarray  # (side,)
    precision: np.ndarray  # (p,) that the rows alone would give each coefficient
    moments: np.ndarray  # (2, p) S and Q
    trial: np.ndarray  # (2, p) scratch of `informed_swap`: S and Q as they would be
    crossed: np.ndarray  # (2, p) scratch of `informed_swap`: X' C^-1 x for its two columns
    gain: np.ndarray  # (p,) scratch of `informed_swap`


class Effects(NamedTuple):
    """The group effects, and what `condition` sets: u ~ N(gain e, root root') given all else."""

    values: np.ndarray  # (terms, G q)
    standard: np.ndarray  # (G q,) the current term's, in standard normal form
    gain: np.ndarray  # (q, q, kinds)
    root: np.ndarray  # (q, q, kinds)
    inverse_root: np.ndarray  # (q, q, kinds)
    conditioned: np.ndarray  # those three's key for `is_unchanged`
    units: np.ndarray  # (terms, q, q) to the data's units
    sizes: np.ndarray  # (terms, 5) each term's own G, q, kinds and blocks; its place in a `Record`
    residual: np.ndarray  # (G q,) scratch: `conditional_mean`, `level_leap` and `effectwise`
    whitened: np.ndarray  # (q, G) scratch of `log_effects_density`
    # (3, G q) scratch: `standardise`, `_force`, `nested_centring`, and the moves by level.
    # Each names its rows.
    by_effect: np.ndarray


class Rows(NamedTuple):
    """The table itself. It has no rows if one reduction serves for the whole run.

    The stand-in says that pseudo[i] ~ N(eta[i], sigma^2 / weight[i]). For normal noise it is exact.
    """

    x: np.ndarray  # (p, n)
    usual: np.ndarray  # (p,) each column's middle value; in a sparse one, that of most rows
    offset: np.ndarray  # (n,) from the priors' means
    z: np.ndarray  # (terms, q, n)
    codes: np.ndarray  # (terms, n), or (1, 0) without groups
    observed: np.ndarray  # (3, n) the response, the sizes and the powers of the likelihood
    distinct: np.ndarray  # (3, values) responses and sizes with their own normaliser, and counts
    log_kernel: int  # the addresses of the family's compiled functions; 0 for normal noise
    log_normaliser: int
    nesting: np.ndarray  # (pairs, 4 + G) coarse term and effect, fine term and effect, parents
    multiples: (
        np.ndarray
    )  # (pairs, G) the coarse effect's column over the fine one's, by fine level
    weight: np.ndarray  # (n,)
    pseudo: np.ndarray  # (n,)
    basis: np.ndarray  # (terms, q, n) orthonormal within each level, and spanning the weighted z
    decoder: np.ndarray  # (terms, p, steady) from X' e to the steady rows of a response e


class Fitted(NamedTuple):
    """A chain's work on `Rows`. Each pair holds the current state, then a trial."""

    by_row: np.ndarray  # (2, 4, n) eta, true less stand-in log likelihood, and the family's two
    total: np.ndarray  # (2,) of that excess, with the normalisers
    likelihood: np.ndarray  # (1,) scratch: the true log likelihood, as `evaluate` last found it
    trial_effects: np.ndarray  # (G q,) the current term's, in the trial; scratch of `effectwise`
    others: np.ndarray  # (n,) eta from the offset and the other group terms
    normaliser: np.ndarray  # (3,) sigma^2, the shape, and the normaliser that was computed for them
    moments: np.ndarray  # (5, n) mean eta, slope and curvature, var(eta), cov(eta, slope)
    counted: np.ndarray  # (1,) the total weight of the iterations in those
    before: Point  # scratch: where a surrogate transition began
    residual: np.ndarray  # (n,) scratch: `begin_turn`, `_force` and the leaps
    # (4, p) scratch: `split_hamiltonian` uses all, and `begin_turn`, `_explain` and
    # `cluster_leap` the first
    by_column: np.ndarray


class Modes(NamedTuple):
    """Normal approximations to the posterior's K modes, in the d parameters that `pack` lists.

    K is 0 unless warm-up has found several that matter.
    """

    centres: np.ndarray  # (K, d)
    roots: np.ndarray  # (K, d, d) upper Cholesky factors of the covariances
    packed: np.ndarray  # (2, d) scratch of `mode_warp`: the current point and the trial


class State(NamedTuple):
    """All that a kernel needs, but for random numbers."""

    system: System  # of the group term whose turn it is; `in_turn` needs these two first
    work: Algebra
    priors: ScalePriors
    schedule: Schedule
    rows: Rows
    modes: Modes
    now: Point
    trial: Point  # scratch of every Metropolis-Hastings move
    tuning: Tuning
    inverse: Inverse
    effects: Effects
    fitted: Fitted


@register_jitable
def in_turn(whole: State, systems: System, term: int) -> State:
    """Give the state for one term's turn. Its work leaves out the rows that only pad its table."""
    system = pick(systems, whole.effects.sizes, term)
    work = whole.work
    m = len(work.weight)
    if not system.wide:
        m = system.steady + len(system.block_kind) * len(work.root)
    p = len(whole.now.beta)
    shortened = Algebra(work.weight[:m], work.residual[:m], work.noise[: p + m], *work[3:])
    return State(system, shortened, *whole[2:])


@kernel
def is_learned(state: State, which: int) -> bool:
    """Tell whether a scale has a prior, or is held at its first value."""
    return state.priors.densities[which, EXPONENT] != 0


@kernel
def is_of_columns(state: State, which: int) -> bool:
    """Tell whether a scale belongs to a group term that takes no turn; see `terms`."""
    return which >= position(len(state.work.root), len(state.effects.sizes), 0, 0)


class Focus(NamedTuple):
    """A regression on b of the columns, given the other coefficients. All of it is scratch."""

    part: State
    columns: np.ndarray  # (b,) which they are
    priority: np.ndarray  # (p,) by which they were chosen
    highest: np.ndarray  # (b + 1,) of those
    residual: np.ndarray  # (m,) of the whole regression


class Record(NamedTuple):
    """Where draws are written: a row for each draw, and no columns for what is not wanted."""

    beta: np.ndarray
    scales: np.ndarray
    local: np.ndarray
    effects: np.ndarray
    statistics: np.ndarray  # acceptance rates, then failed factorisations
    packed: np.ndarray  # what `pack` lists, then the log posterior density
