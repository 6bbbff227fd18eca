"""Side-by-side measurement, shared by every benchmark."""

import time
import tracemalloc
import warnings

from threadpoolctl import threadpool_limits


def seconds(job, repeats=3, patience=3.0, is_peer=False):
    """Best time of `job`, with repeats stopped after `patience` seconds.

    Ours runs with the default threads, as users run it. A peer gets its better thread setting.
    """
    times = []
    for threads in (1, None) if is_peer else (None,):
        deadline = time.perf_counter() + patience
        with threadpool_limits(threads), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for _ in range(repeats):
                start = time.perf_counter()
                job()
                times.append(time.perf_counter() - start)
                if time.perf_counter() > deadline:
                    break
    return min(times)


def peak_megabytes(job):
    """Peak memory that Python and NumPy allocate during `job`."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def compare(name, ours, peer, goal=1.0, memory=False, repeats=3):
    """Print one row: both times, and how many times faster ours is, beside the goal."""
    our_time, peer_time = seconds(ours, repeats), seconds(peer, repeats, is_peer=True)
    ratio = peer_time / our_time
    row = f"{name:46} ours {our_time:8.3g} s  peer {peer_time:8.3g} s {ratio:7.2f}x  goal {goal:g}x"
    if memory:
        row += f"  peak {peak_megabytes(ours):.0f} MB vs {peak_megabytes(peer):.0f} MB"
    print(row + ("" if ratio >= goal else "  MISS"), flush=True)
    return ratio
