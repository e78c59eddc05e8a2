import os
import time
from functools import partial

from benchmarks.device.__main__ import outcomes


def test_a_case_that_fails_dies_or_hangs_leaves_the_others_to_go_on(monkeypatch):
    monkeypatch.setattr("benchmarks.device.__main__.LONGEST_CASE", 5)
    cases = {
        "raises": partial(int, "x"),
        "dies": partial(os._exit, 1),
        "hangs": partial(time.sleep, 600),
        "works": partial(dict, ratio=2.0),
    }
    rows = dict(outcomes(cases, 60))
    assert rows.pop("works") == {"ratio": 2.0}
    causes = [row["failed"].partition("(")[0] for row in rows.values()]
    assert causes == ["ValueError", "BrokenProcessPool", "out of time"]
