"""Seeded simulations with normal random effects on the link scale.

That is GPBoost's model and, except for the Gaussian family, not ours.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from real_tasks import Task
from scipy.special import expit, softmax


@dataclass(frozen=True)
class Simulation:
    """Draws a task with `n_rows` training rows, and at least as many held out."""

    family: str
    n_rows: int
    keys: dict[int, float]  # number of levels -> standard deviation of their effects
    n_numeric: int = 0
    intercept: float = 0.0
    nested: bool = False  # each key lies within the one before it
    skew: float = 1.0  # standard deviation of the log of a level's popularity
    gamma_shape: float | None = None  # Poisson: makes the counts negative binomial
    exposure: bool = False
    n_classes: int = 1  # multinomial only
    seed: int = 0

    def __call__(self):
        rng = np.random.default_rng(self.seed)
        # A large test set keeps the gain of a small task from being noise.
        n = self.n_rows + max(self.n_rows, 10_000)
        X, eta = {}, np.full((n, self.n_classes), self.intercept)
        for (n_levels, spread), codes in zip(self.keys.items(), self._codes(rng, n), strict=True):
            X[f"key{n_levels}"] = codes.astype(str)
            eta += rng.normal(0, spread, (n_levels, self.n_classes))[codes]
        for j in range(self.n_numeric):
            X[f"x{j}"] = x = rng.normal(size=n)
            eta += np.outer(x, rng.normal(0, 0.3, self.n_classes))
        if self.exposure:
            X["exposure"] = rng.lognormal(size=n)
            eta += np.log(X["exposure"])[:, None]
        return Task.from_mask(
            self.family,
            pd.DataFrame(X),
            self._outcomes(rng, eta),
            np.arange(n) < self.n_rows,
            "exposure" if self.exposure else None,
        )

    def _codes(self, rng, n):
        def draw(n_levels):
            return rng.choice(n_levels, n, p=softmax(rng.normal(0, self.skew, n_levels)))

        if not self.nested:
            return [draw(n_levels) for n_levels in self.keys]
        *parents, finest = self.keys
        codes = [draw(finest)]
        for n_levels, n_children in zip(parents[::-1], list(self.keys)[::-1], strict=False):
            codes.insert(0, rng.integers(n_levels, size=n_children)[codes[0]])
        return codes

    def _outcomes(self, rng, eta):
        if self.family == "multinomial":
            return rng.multinomial(1, softmax(eta, axis=1)).argmax(axis=1)
        eta = eta[:, 0]
        if self.family == "gaussian":
            return rng.normal(eta)
        if self.family == "bernoulli":
            return rng.binomial(1, expit(eta))
        mean = np.exp(eta)
        if self.gamma_shape:
            mean = rng.gamma(self.gamma_shape, mean / self.gamma_shape)
        return rng.poisson(mean)


# fmt: off
TASKS = {
    "sim_three_levels": Simulation("gaussian", 60, {3: 1.0}, skew=0.3, seed=1),
    "sim_many_levels": Simulation("gaussian", 60_000, {20_000: 0.7, 50: 0.3}, n_numeric=2, seed=2),
    "sim_million_levels": Simulation("gaussian", 1_500_000, {1_000_000: 0.7, 50: 0.3}, seed=12),
    "sim_nested_means": Simulation("gaussian", 5_000, {10: 0.5, 150: 0.4, 1_500: 0.4},
                                   nested=True, seed=3),
    "sim_few_levels": Simulation("bernoulli", 300, {4: 1.0, 8: 0.7}, n_numeric=1, seed=4),
    "sim_rare_clicks": Simulation("bernoulli", 40_000, {500: 1.0, 30: 0.5}, intercept=-5.5, seed=5),
    "sim_tiny_groups": Simulation("bernoulli", 6_000, {150: 0.8, 4_000: 1.5},
                                  nested=True, skew=0.3, seed=6),
    "sim_rare_claims": Simulation("poisson", 20_000, {1_000: 0.8}, n_numeric=2, intercept=-4.0,
                                  exposure=True, seed=7),
    "sim_overdispersed": Simulation("poisson", 8_000, {800: 0.7, 20: 0.4}, intercept=1.5,
                                    gamma_shape=0.3, seed=8),
    "sim_clumped_pairs": Simulation("poisson", 6_000, {3_000: 0.5, 30: 0.4}, intercept=1.0,
                                    skew=0.3, gamma_shape=0.3, seed=13),
    "sim_nested_counts": Simulation("poisson", 8_000, {40: 0.6, 2_000: 0.5}, nested=True,
                                    exposure=True, seed=9),
    "sim_crossed_classes": Simulation("multinomial", 8_000, {400: 0.7, 25: 0.5}, n_numeric=2,
                                      n_classes=5, seed=10),
    "sim_nested_classes": Simulation("multinomial", 5_000, {30: 0.6, 1_200: 0.8}, nested=True,
                                     n_classes=3, seed=11),
}
# fmt: on
