"""Which moves make an iteration. The choice rests on the problem alone, so that runs repeat."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkage.sampling.collapsed.problem import Problem
from shrinkage.sampling.collapsed.state import (
    EFFECTS,
    GLOBAL,
    LOCAL,
    NOISE,
    SHAPE,
    SLAB,
    Move,
    Schedule,
)

LEAST_WARMUP = 100
Moves = list[tuple[Move, int]]  # each with the position of what it acts on, where it needs one


class Stages(NamedTuple):
    """One group term's moves; see `Schedule`."""

    collapsed: Moves
    conditional: Moves
    essential: Moves  # corrected moves that every iteration makes
    careful: Moves  # those that a good stand-in seldom needs


class Plan(NamedTuple):
    """A `Schedule`, with what goes with its rows."""

    schedule: Schedule
    steps: np.ndarray  # the first step size of each move
    statistics: list[str]  # the names of the acceptance rates
    warmup: int


def plan(problem: Problem, choose: Callable[[Problem, int], Stages]) -> Plan:
    """Lay out every term's moves, as ``choose`` gives them; `stages` is the usual choice."""
    chosen = [choose(problem, term) for term in range(len(problem.groupings))]
    steps: list[float] = []
    statistics: dict[str, int] = {}

    def table(lists: list[Moves], prefix: str = "") -> np.ndarray:
        rows = np.zeros((len(lists), max(map(len, lists)), 4), dtype=np.int64)
        for own, moves in zip(rows, lists, strict=True):
            slots: dict[tuple[Move, int], int] = {}
            for row, (kind, target) in zip(own, moves, strict=False):
                if (kind, target) not in slots:
                    slots[kind, target] = len(steps)
                    steps.append(_first_step(problem, kind, target))
                shared = Move.RANDOM_WALK <= kind <= Move.MODE_JUMP
                name = f"acceptance_{prefix * shared}{kind.name.lower()}"
                always = kind in (Move.NONE, Move.SLICE_SWEEP)
                tally = 0 if always else statistics.setdefault(name, len(statistics))
                row[:] = kind, target, slots[kind, target], tally
        return rows

    corrected = table([each.essential + each.careful for each in chosen], "transported_")
    nested = [(Move.NESTED_CENTRING, pair) for pair in range(len(problem.nesting))] * 2
    conditional = [each.conditional for each in chosen]
    # A collapsed pass costs about side / 20 conditional ones, or side / 15 if wide. Spending about
    # as long on each loses at most half, whichever of them the data need.
    cheap = any(conditional) and not _tangled(problem)
    # Without a sweep or groups, the conditional pass moves every scale, and can do more.
    needed = _needs_sweep(problem) or problem.spec.design.group_terms
    every = max(1, _side(problem) // (45 if problem.wide else 35 if needed else 17)) if cheap else 1
    passes = 2 if cheap and _needs_sweep(problem) and not (problem.wide and every == 1) else 1
    schedule = Schedule(
        collapsed=table([each.collapsed for each in chosen]),
        conditional=table(conditional, "conditional_"),
        corrected=corrected,
        nested=table([nested])[0],
        essential=max(len(each.essential) for each in chosen),
        careful_every=8 if problem.x.size < 1e6 else 32,
        conditional_passes=passes * any(conditional),
        collapse_every=every,
    )
    return Plan(
        schedule, np.array(steps), list(statistics), LEAST_WARMUP + 15 * every * problem.has_local
    )


def stages(problem: Problem, term: int) -> Stages:
    """Choose one group term's moves."""
    prior, (p, n), side = problem.prior, problem.x.shape, _side(problem)

    def walks(*positions: int) -> Moves:
        return [(Move.RANDOM_WALK, each) for each in positions if prior.densities[each, 0]]

    def local(kind: Move, target: int = 0) -> Moves:
        return [(kind, target)] * problem.has_local

    sigma, overall, slab = walks(NOISE), walks(GLOBAL), walks(SLAB)
    own = walks(*range(problem.position(term, 0, 0), problem.position(term + 1, 0, 0)))
    lonely = bool(sigma and own and problem.parts[term].spare < n / 2)
    partitions = [(Move.VARIANCE_PARTITION, position) for _, position in own[:lonely]]
    dense = [(Move.VARIANCE_PARTITION, GLOBAL)] * bool(sigma and overall and 2 * p > n)
    noise = sigma + own + partitions
    twins = [(Move.TWIN_EXCHANGE, 0)] * min(len(prior.twins), 2)
    jumps = [(Move.MODE_JUMP, 0)] * (len(prior.cancelling) and max(1, 8 - side // 4))
    swaps = local(Move.INFORMED_SWAP) * (p > len(prior.fixed_variance) + 1)
    swaps *= 16 if p > 4 * n else 2 + min(side // 16, 6)
    sweep, flow = local(Move.SLICE_SWEEP), local(Move.PARTIAL_NONCENTRING, GLOBAL)
    interweaving = local(Move.INTERWEAVING)
    shared = flow + interweaving + overall + slab

    if not problem.exact:
        # The stand-in's moves cost little beside a pass over many rows, so make more of them.
        rounds = 2 if side**2 < max(n, 100) else 1
        collapsed = swaps[: len(swaps) // rounds] + (sweep + twins + shared + own) * rounds
        essential = [(Move.SURROGATE_TRANSITION, 0), *[(Move.CRANK_NICOLSON, 0)] * bool(own)]
        essential += (sigma + walks(SHAPE)) * (3 if sigma and n < 1000 else 2) + partitions
        essential += [(Move.SPLIT_HAMILTONIAN, 0)] * bool(sigma and n < 1000)
        columns = local(Move.SURROGATE_BY_COLUMN)
        dilations = [(Move.DILATION, 0), *[(Move.DILATION, GLOBAL)] * len(slab)] * 2
        dilations *= problem.spec.family.discrete and term == 0
        if problem.wide:  # the stand-in is rough there, and only small changes pass
            collapsed, columns = swaps[:4] + sweep + own, columns * 6
        careful = [*columns, (Move.SPLIT_HAMILTONIAN, 0), *shared, *own, *jumps, *dilations]
        return Stages(collapsed, [], essential, careful)
    fresh = [(Move.INDEPENDENCE, 0)] * bool(overall or noise)
    if not problem.has_local:
        return Stages(overall + slab + noise + dense * 2 + fresh * 2 + jumps, [], [], [])
    if not _needs_sweep(problem):
        # A fresh draw moves the global scale well, unless group scales must be drawn with it.
        collapsed = twins + dense + fresh + (overall + noise) * bool(own or not dense)
        return Stages(collapsed, (overall + slab + sigma) * 2 + interweaving, [], [])
    if _tangled(problem):
        collapsed = swaps + (sweep + shared) * 2 + twins + noise + jumps
        return Stages(collapsed, flow + slab, [], [])
    collapsed = swaps + sweep + flow + twins + noise * (2 if problem.wide or own else 1) + jumps
    conditional = flow + overall + slab * (1 if problem.wide else 2) + noise[:1]
    return Stages(collapsed, conditional, [], [])


def _tangled(problem: Problem) -> bool:
    """Where columns cancel, one coefficient can hardly move while the others are held."""
    return not problem.wide and len(problem.prior.cancelling) > 0


def _side(problem: Problem) -> int:
    _, columns, rows = problem.systems.table.shape
    return rows if problem.wide else columns - 1


def _needs_sweep(problem: Problem) -> bool:
    """Priors neither spiked nor heavy-tailed, on columns of like size, have no modes to escape."""
    if not problem.has_local:
        return False
    power, tail = problem.prior.densities[LOCAL, :2]
    sizes = problem.mean_square[0, len(problem.prior.fixed_variance) : -1]
    plain = power >= 0.5 and not tail and not len(problem.prior.cancelling)
    return not (plain and _side(problem) >= 30 and sizes.max() < 1e4 * np.median(sizes))


def _first_step(problem: Problem, kind: Move, target: int) -> float:
    p, n = problem.x.shape
    if kind == Move.DILATION:
        return float(min(0.3, 5 / np.sqrt(n)))
    if kind == Move.INTERWEAVING or (kind, target) == (Move.RANDOM_WALK, GLOBAL):
        return float(np.sqrt(20 / (min(p, n) + 1)))
    if kind != Move.RANDOM_WALK or target == SLAB:
        return 1.5
    if target >= EFFECTS:
        levels = problem.groupings[(target - EFFECTS) // problem.q**2].levels
        return float(np.sqrt(20 / (levels + 1)))
    return float(np.sqrt((12 if target == NOISE else 40) / (problem.parts[0].spare + 2)))
