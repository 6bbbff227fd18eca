"""Compare the held-out loss of our default estimators with GPBoost's and scikit-learn's.

    python examples/benchmarks/accuracy.py [--cache FILE] [TASK ...]

A task's gain is (null - ours) / (null - best peer): 0 is no better than the training mean,
and 1 matches whichever peer did best on that task.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import peers
import real_tasks
import simulated_tasks

import sklearn_bayesreg

TASKS = real_tasks.TASKS | simulated_tasks.TASKS
FLOOR = 0.95


def fit_ours(family, X, y, exposure=None):
    """Fit the family's estimator with default settings, and return its predict function."""
    estimator = getattr(sklearn_bayesreg, "Conjugate" + family.capitalize())
    model = estimator(exposure=exposure) if exposure else estimator()
    model.fit(X, y)
    return model.predict_proba if family in real_tasks.CLASSIFIERS else model.predict


def peer_losses(name, task, cache=None):
    """The peers' losses, from the JSON file `cache` if it has them, and otherwise added to it."""
    stored = json.loads(cache.read_text()) if cache and cache.exists() else {}
    if name not in stored:
        with warnings.catch_warnings():
            # The weakest penalties of a grid often stop before they converge.
            warnings.simplefilter("ignore")
            stored[name] = peers.losses(task)
        if cache:
            cache.write_text(json.dumps(stored, indent=1) + "\n")
    return stored[name]


def compare(name, cache=None):
    """Print the task's row and return its gain."""
    task = TASKS[name]()
    losses = peer_losses(name, task, cache)
    null = losses.pop("null")
    peer = min(losses, key=losses.get)
    start = time.perf_counter()
    predicted = peers.held_out(fit_ours, task)
    seconds = time.perf_counter() - start
    ours = task.loss(predicted)
    gain = (null - ours) / (null - losses[peer])
    print(
        f"{name:20} {task.family:12} {ours:10.6g} {losses[peer]:10.6g} {peer:10}"
        f" {gain:6.3f} {seconds:8.2f}",
        flush=True,
    )
    return gain


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tasks", nargs="*", metavar="TASK", help="default: every task")
    parser.add_argument(
        "--cache",
        type=Path,
        metavar="FILE",
        help="store and reuse the peers' losses; delete the file when a task or a peer changes",
    )
    args = parser.parse_args()
    if unknown := [name for name in args.tasks if name not in TASKS]:
        parser.error(f"no task named {', '.join(unknown)}; choose from {', '.join(TASKS)}")

    print(f"{'task':20} {'family':12} {'ours':>10} {'best peer':>10} {'':10} {'gain':>6}  seconds")
    gains = {name: compare(name, args.cache) for name in args.tasks or TASKS}
    values = list(gains.values())
    # Written with "not" so that a NaN gain is listed too.
    low = [f"{name} ({gain:.3f})" for name, gain in gains.items() if not gain >= FLOOR]
    print(f"\nMean gain {np.mean(values):.3f}, median {np.median(values):.3f}")
    print(f"Below {FLOOR}: {', '.join(low) or 'none'}")


if __name__ == "__main__":
    main()
