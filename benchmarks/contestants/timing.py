"""What every contestant does: work, and print its figures as the last line of JSON."""

import json
import statistics
import time


def timed(work, repeats):
    """The result, and the seconds of the first call and the median of those after it."""
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return result, {"cold": seconds[0], "warm": statistics.median(seconds[1:] or seconds)}


def report(**figures):
    print(json.dumps(figures, default=float))
