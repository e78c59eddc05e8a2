"""A comparison's differences and tables, from made-up scores."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from eigen_trainer.runs.results import FitResult, RunResult
from eigen_trainer.sweeps.ranking import Comparison, Contender, Difference
from eigen_trainer.sweeps.typesetting import write_tables


def result(scores, model="m", graph="g"):
    fits = (
        FitResult(*place, 1, 1, 0.5, {} if np.isnan(x) else {"accuracy": x})
        for place, x in np.ndenumerate(scores)
    )
    return RunResult(None, graph, model, "accuracy", 1.0, tuple(fits))


@pytest.mark.parametrize("shape", [(6, 1), (4, 3), (1, 5)])
def test_the_interval_is_students_over_splits_or_on_one_split_over_seeds(shape):
    one, other = np.random.default_rng(0).random((2, *shape))
    pairs = [each.mean(1) if len(each) > 1 else each[0] for each in (one, other)]
    expected = (np.mean(one - other), *ttest_rel(*pairs).confidence_interval(), len(pairs[0]))
    assert Difference.of(result(one), result(other)) == pytest.approx(expected)


def test_only_fits_that_both_have_scored_are_paired():
    one, other = result([[0.75], [np.nan], [0.1]]), result([[0.5], [0.9], [np.nan]])
    assert Difference.of(one, other) == (0.25, None, None, 1)
    assert str(Difference.of(one, other)) == "+25.00"
    assert Difference.of(result([[np.nan]]), other) is None


def test_the_tables_agree_and_users_text_stays_text(tmp_path):
    graph = "\\input{x}_50% <b>|\n#"
    best, second = result([[0.9], [0.7]], "best", graph), result([[0.8], [0.5]], "my_net:A", graph)
    entries = Contender("best", "defaults", best), Contender("my_net:A", "defaults", second)
    write_tables(Comparison(tmp_path, (*entries, Contender("lost", "defaults", None, "=1+1"))))
    tex, markdown = ((tmp_path / f"table.{kind}").read_text() for kind in ("tex", "md"))
    assert r"my\_net:A & defaults & 50.00 &" in tex
    assert r"& 65.00 $\pm$ 15.00 & $-$15.00 [$-$78.53, +48.53] \\" in tex
    assert r"\textbackslash{}input\{x\}\_50\% \textless{}b\textgreater{}\textbar{} \#" in tex
    assert r"| 65.00 ± 15.00 | -15.00 \[-78.53, +48.53\] |" in markdown
    assert r"\\input{x}\_50% \<b\>\| #" in markdown
    table = pd.read_csv(tmp_path / "table.csv")
    np.testing.assert_allclose(table.difference_mean, [np.nan, -0.15, np.nan])
    assert table.failure[2] == "'=1+1"
