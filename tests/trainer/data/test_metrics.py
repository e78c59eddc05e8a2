import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from eigen_trainer.data import metrics


@given(st.integers(0, 2**32 - 1), st.integers(2, 9), st.integers(8, 60))
def test_scores_match_scikit_learn(seed, classes, nodes):
    rng = np.random.default_rng(seed)
    labels, masks = rng.integers(-1, classes, nodes), rng.random((3, nodes)) < 0.5
    labels[:2], masks[:, :2] = [0, 1], True
    few = (128 * rng.normal(size=(5, classes))).round() / 128  # nodes tie, or differ by more than rounding
    z = torch.from_numpy(few[rng.integers(5, size=(3, nodes))])
    targets = metrics.Targets.of(masks, labels, z.device)
    scored = (targets.log_probabilities(z), targets.labels)

    for fit, mask in enumerate(masks & (labels >= 0)):
        truth, p = labels[mask], z[fit].softmax(1).numpy()[mask]
        assert metrics.loss(*scored)[fit] == pytest.approx(sk.log_loss(truth, p, labels=range(classes)))
        assert metrics.accuracy(*scored)[fit] == pytest.approx(sk.accuracy_score(truth, p.argmax(1)))
        assert metrics.macro_f1(*scored)[fit] == pytest.approx(
            sk.f1_score(truth, p.argmax(1), average="macro")
        )
        if classes == 2:
            assert metrics.roc_auc(*scored)[fit] == pytest.approx(sk.roc_auc_score(truth, p[:, 1]))


@pytest.mark.parametrize("outliers", [1, 20])
def test_a_few_nodes_with_huge_logits_do_not_tie_the_others(outliers):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=1000)
    odds = rng.normal(size=1000) + 1.5 * labels
    odds[:outliers] *= 1e8  # as from an unscaled feature with a heavy tail
    z = torch.tensor(np.stack([-odds / 2, odds / 2])[None], dtype=torch.float32)
    score = metrics.roc_auc(z, torch.from_numpy(labels)[None]).item()
    assert score == pytest.approx(sk.roc_auc_score(labels, odds), abs=1e-4)
