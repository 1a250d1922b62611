"""Run chains on threads, warm them up for as long as they need, and name their draws."""

import threading
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import numpy as np

from shrinkage.cores import one_blas_thread
from shrinkage.design.advice import refuse_noiseless
from shrinkage.model.group_spreads import group_spreads
from shrinkage.model.specification import Draws, Specification
from shrinkage.sampling.collapsed import chain
from shrinkage.sampling.collapsed.chain import SECONDS_PER_CALL, MarkovChain
from shrinkage.sampling.collapsed.problem import Problem
from shrinkage.sampling.collapsed.scales import prior_variance
from shrinkage.sampling.collapsed.schedule import Stages, stages, timetable
from shrinkage.sampling.collapsed.scouts import all_agree, regroup, send_scouts
from shrinkage.sampling.collapsed.state import GLOBAL, SLAB, Move, Record
from shrinkage.sampling.options import Sampling
from shrinkage.sampling.progress import Progress

MATCHING_ROUNDS = (2, 2, 4, 8, 24, 60)  # iterations between one stand-in and the next
TUNING_ROUND = 50  # after the last
SURVEY_ROUNDS = (100, 400)  # when scouts disagree: one more match, and then draws of each mode
MOST_SURVEYED = 4_000_000  # values of each chain's draws
SETTLED_R_HAT = 1.5
MOST_DOUBLINGS = 5
INDISPENSABLE = (
    Move.RANDOM_WALK,
    Move.EFFECTWISE_WALK,
    Move.SLICE_SWEEP,
    Move.SURROGATE_TRANSITION,
)


class CollapsedSampler:
    """Chains that can be asked for more draws."""

    name = "collapsed"
    most_draws = 32_000

    def __init__(
        self,
        spec: Specification,
        options: Sampling,
        progress: Progress,
        choose: Callable[[Problem, int], Stages] = stages,
    ) -> None:
        self.spec = spec
        self.threads = min(options.threads, options.chains)
        self.progress = progress
        self.stop = threading.Event()
        self.problem = Problem(spec)
        self.timetable = timetable(self.problem, choose)
        self.rng = np.random.default_rng(options.seed)
        self.chains = []
        for number, rng in enumerate(self.rng.spawn(options.chains)):
            start = chain.starting_point(self.problem, number % 2 == 0, rng)
            self.chains.append(MarkovChain(self.problem, self.timetable, start, rng))

    def sample(self, draws: int, thin: int) -> Draws:
        """Continue every chain, keeping one iteration in ``thin``."""
        self.progress.expect(len(self.chains) * draws * thin)
        if not self.chains[0].iterations:
            self._warm_up()
        record = self._record(len(self.chains), draws, kept=True)
        self._run(self.chains, [draws], record, thin)
        self._copy_level_columns(record)
        return self._named(record)

    def _copy_level_columns(self, record: Record) -> None:
        """Put the coefficients that are really group effects among those, in the data's units."""
        terms = self.problem.terms
        beta = record.beta[..., self.problem.level_columns]
        for block, (_, _, levels, _) in enumerate(terms.as_columns, start=len(terms.by_turns)):
            unit = self.spec.effect_units[terms.order[block]].item()
            record.effects[..., terms.starts[block] :][..., :levels] = unit * beta[..., :levels]
            beta = beta[..., levels:]

    def _warm_up(self) -> None:
        """Tune the chains, and go on for twice as long until they agree on the scales."""
        exact = self.problem.exact
        rounds = [self.timetable.warmup] if exact else [*MATCHING_ROUNDS, TUNING_ROUND]
        scouts = send_scouts(self.problem, self.timetable, self.rng)
        for _ in range(MOST_DOUBLINGS + 1):
            record = self._rehearse(self.chains + scouts, rounds, packed=bool(scouts))
            divided = scouts and not all_agree(self.problem, record.packed)
            if not divided and self._settled(record):
                break
            self._refuse_if_noiseless(record)
            if divided and self._regroup(scouts):
                break
            scouts = []
            total = self.chains[0].iterations
            rounds = [total] if exact else [total // 4, total // 4, total // 2]
        self._end_tuning()

    def _refuse_if_noiseless(self, record: Record) -> None:
        """Give up on unsettled chains that sink to an exact fit, where no stand-in can follow."""
        if self.spec.has_sigma and not self.problem.exact:
            own = Record(*(each[: len(self.chains)] for each in record))
            refuse_noiseless(self.spec.design, self._named(own))

    def _end_tuning(self) -> None:
        for each in self.chains:
            each.tuning.on[0] = False

    def _regroup(self, scouts: list[MarkovChain]) -> bool:
        """Move the chains to the modes that matter; say whether there are several."""
        matching, survey = SURVEY_ROUNDS
        survey = np.clip(MOST_SURVEYED // self._packed_size(), TUNING_ROUND, survey)
        record = self._rehearse(self.chains + scouts, [matching, survey], packed=True)
        self._refuse_if_noiseless(record)
        self.chains = regroup(self.chains, scouts, record.packed)
        if not len(self.chains[0].modes.centres):
            return False
        self._end_tuning()  # no step or stand-in would suit every mode
        self._rehearse(self.chains, [matching])
        return True

    def _settled(self, record: Record) -> bool:
        """Tell whether the halves of every chain agree roughly, by a plain split R-hat."""
        problem = self.problem
        coefficients = record.beta[..., : 1 if problem.has_local else 20]
        draws = np.dstack([np.log(record.scales[..., problem.learned]), coefficients])
        if problem.exact:  # its one round began at the start
            draws = draws[:, draws.shape[1] // 2 :]
        half = draws.shape[1] // 2
        halves = np.concatenate([draws[:, :half], draws[:, -half:]])
        between = halves.mean(axis=1).var(axis=0, ddof=1)
        within = halves.var(axis=1).mean(axis=0)
        return bool(np.all(between <= (SETTLED_R_HAT**2 - 1) * within))

    def _packed_size(self) -> int:
        """Count what `pack` lists, and one for the log density."""
        problem = self.problem
        local = self.spec.columns.shrunk.sum() if problem.has_local else 0
        effects = problem.q * sum(each.levels for each in problem.groupings)
        return int(problem.learned.sum() + len(problem.x) + local + effects + 1)

    def _record(self, chains: int, draws: int, kept: bool = False, packed: bool = False) -> Record:
        """Make room for draws. Only those that are ``kept`` have local scales and effects."""
        problem = self.problem
        now = self.chains[0].state.now
        local = self.spec.columns.shrunk.sum() if kept and problem.has_local else 0
        effects = problem.terms.level_count + sum(g.levels * g.width for g in problem.groupings)
        return Record(
            beta=np.empty((chains, draws, len(now.beta))),
            scales=np.empty((chains, draws, len(now.scales))),
            local=np.empty((chains, draws, local), dtype=np.float32),
            effects=np.empty((chains, draws, effects if kept else 0)),
            statistics=np.empty((chains, draws, len(self.timetable.statistics) + 1)),
            packed=np.empty((chains, draws, self._packed_size() if packed else 0)),
        )

    def _rehearse(
        self, chains: list[MarkovChain], rounds: list[int], packed: bool = False
    ) -> Record:
        """Run rounds of warm-up; give the last one's draws."""
        self.progress.expect(len(chains) * sum(rounds))
        record = self._record(len(chains), max(rounds), packed=packed)
        self._run(chains, rounds, record, thin=1)
        return Record(*(each[:, : rounds[-1]] for each in record))

    def _run(self, chains: list[MarkovChain], rounds: list[int], record: Record, thin: int) -> None:
        """Run rounds, with a new stand-in before each but the first."""

        def tick(iterations: int) -> bool:
            self.progress.advance(iterations)
            return not self.stop.is_set()

        def run(number: int) -> None:
            for position, length in enumerate(rounds):
                if self.stop.is_set():
                    return
                if position:
                    chains[number].match_stand_in()
                own = Record(*(each[number, :length] for each in record))
                chains[number].advance(own, thin, tick)

        self._on_threads(run, len(chains))

    def _on_threads(self, task: Callable[[int], None], count: int) -> None:
        if self.threads == 1:
            for number in range(count):
                task(number)
            return
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                waiting = {pool.submit(task, number) for number in range(count)}
                while waiting:  # Windows cannot interrupt a wait that has no timeout
                    finished, waiting = wait(waiting, SECONDS_PER_CALL, FIRST_EXCEPTION)
                    for each in finished:
                        each.result()
            except BaseException:
                self.stop.set()
                raise

    def _named(self, record: Record) -> Draws:
        spec = self.spec
        by_column = self._by_column(record)
        beta = spec.columns.coefficients(by_column)
        intercept = record.beta[..., 0] + spec.intercept.mu - beta @ spec.columns.centre
        draws = {"intercept": intercept, "beta": beta}
        for name, position in self.problem.positions.items():
            draws[name] = np.sqrt(record.scales[..., position])
        if spec.design.group_terms:
            draws |= self._group_spreads(record.scales)
            draws["u"] = record.effects
        if spec.columns.recoded:
            draws["coefficient"] = by_column
        if self.problem.has_local:
            local = np.clip(record.local, -150, 150, out=record.local)  # the range of a float32
            draws["local_scale"] = np.exp(np.multiply(local, 0.5, out=local), out=local)
        for k, name in enumerate(self.timetable.statistics):
            draws[name] = record.statistics[..., k]
        draws["failed_factorisations"] = record.statistics[..., -1].astype(np.int64)
        return draws

    def _by_column(self, record: Record) -> np.ndarray:
        """Give the coefficients of the priors' columns, in their order."""
        problem = self.problem
        by_column = record.beta[..., 1:]
        if problem.terms.as_columns:
            by_column = by_column[..., problem.predictors[1:]]
        if problem.rotation is not None:
            by_column = self._rotated_back(by_column, record.scales, problem.rotation)
        elif (np.diff(problem.order) < 0).any():
            by_column = by_column[..., np.argsort(problem.order)]
        by_column += self.spec.fixed[0]
        return by_column

    def _rotated_back(
        self, components: np.ndarray, scales: np.ndarray, rotation: np.ndarray
    ) -> np.ndarray:
        """Give coefficients from components; directions that the data cannot see keep the prior."""
        rank, p = rotation.shape
        if rank == p:
            return components @ rotation
        shape = (components.shape[1], p)
        beta = np.stack([each.rng.standard_normal(shape) for each in self.chains])
        if self.spec.mixture:
            beta *= np.sqrt(prior_variance(scales[..., GLOBAL, None], 1.0, scales[..., SLAB, None]))
        else:
            beta *= self.spec.fixed[1]
        beta += (components - beta @ rotation.T) @ rotation
        return beta

    def _group_spreads(self, scales: np.ndarray) -> Draws:
        position = self.problem.position
        variances = []
        odds = []
        for place, term in enumerate(self.spec.design.group_terms):
            t = self.problem.terms.order.index(place)
            variances += [position(t, k, k) for k in range(len(term.effects))]
            odds += [position(t, k, j) for j, k in term.pairs]
        partial = scales[..., odds] / (1 + scales[..., odds])
        return group_spreads(self.spec, np.sqrt(scales[..., variances]), partial)[0]


def moves_of(spec: Specification) -> list[str]:
    """Name the moves that a model's schedule makes, and that a chain could do without."""
    problem = Problem(spec)
    terms = [stages(problem, term) for term in range(len(problem.groupings))]
    kinds = {kind for term in terms for moves in term for kind, _ in moves}
    return [kind.name.lower() for kind in Move if kind in kinds and kind not in INDISPENSABLE]


def sample_without(spec: Specification, moves: Collection[str], draws: int, seed: int) -> Draws:
    """Run four unchecked chains that never make the named moves, to show what those are for."""
    left_out = {Move[name.upper()] for name in moves}

    def choose(problem: Problem, term: int) -> Stages:
        usual = stages(problem, term)
        return Stages(*([move for move in each if move[0] not in left_out] for each in usual))

    with one_blas_thread():
        return CollapsedSampler(spec, Sampling(seed=seed), Progress(False), choose).sample(draws, 1)
