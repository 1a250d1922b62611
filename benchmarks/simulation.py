"""Tables with a known truth."""

import numpy as np
import pandas as pd

Seed = int | np.random.Generator | None


def grouped_table(
    rows: int = 60,
    groups: int = 6,
    sigma: float = 0.4,
    tau: float = 0.8,
    b0: float = 1.5,
    b1: float = 2.0,
    seed: Seed = None,
) -> pd.DataFrame:
    """Simulate y = b0 + u + b1 x + noise, with rows dealt in turn to groups of offset u."""
    rng = np.random.default_rng(seed)
    x, group = rng.normal(size=rows), np.arange(rows) % groups
    u = rng.normal(0, tau, groups)[group]
    y = b0 + u + b1 * x + rng.normal(0, sigma, rows)
    return pd.DataFrame({"y": y, "x": x, "group": group, "u": u})


def sparse_table(
    rows: int,
    predictors: int,
    nonzero: int,
    r2: float = 0.8,
    correlation: float = 0.0,
    seed: Seed = None,
) -> tuple[pd.DataFrame, np.ndarray]:
    """Simulate ``y`` with unit noise from a few predictors; give the table and the coefficients.

    Neighbouring predictors have the given correlation, and together they explain about ``r2``.
    """
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(predictors, rows))
    for j in range(1, predictors):
        x[j] = correlation * x[j - 1] + np.sqrt(1 - correlation**2) * x[j]
    beta = np.zeros(predictors)
    beta[rng.choice(predictors, nonzero, replace=False)] = rng.normal(size=nonzero)
    beta *= np.sqrt(r2 / (1 - r2)) / (beta @ x).std()
    table = pd.DataFrame(x.T).add_prefix("x")
    table.insert(0, "y", beta @ x + rng.normal(size=rows))
    return table, beta


def with_noise_columns(table: pd.DataFrame, count: int, seed: Seed = None) -> pd.DataFrame:
    """Add standard normal columns, ``noise_0`` onwards, that say nothing about anything."""
    noise = np.random.default_rng(seed).normal(size=(len(table), count))
    return pd.concat([table, pd.DataFrame(noise, index=table.index).add_prefix("noise_")], axis=1)
