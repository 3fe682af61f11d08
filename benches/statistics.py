"""The SciPy side of `cargo bench --bench statistics`.

Reads a request as a line of JSON, and answers with a line of JSON: SciPy's
interval, and the seconds that the call alone took.
"""

import json
import sys
import time

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Values = NDArray[np.float64]


def ratio_of_medians(arm: Values, baseline: Values, axis: int = -1) -> Values:
    ratio: Values = np.median(arm, axis=axis) / np.median(baseline, axis=axis)
    return ratio


def answer(line: str) -> dict[str, float]:
    request = json.loads(line)
    samples = (np.array(request["arm"]), np.array(request["baseline"]))
    generator = np.random.default_rng(request["seed"])
    start = time.perf_counter()
    result = stats.bootstrap(
        samples,
        ratio_of_medians,
        n_resamples=request["resamples"],
        vectorized=True,
        confidence_level=request["confidence"],
        method="percentile",
        rng=generator,
    )
    seconds = time.perf_counter() - start
    low, high = result.confidence_interval
    return {"low": float(low), "high": float(high), "seconds": seconds}


def main() -> None:
    for line in sys.stdin:
        print(json.dumps(answer(line)), flush=True)


if __name__ == "__main__":
    main()
