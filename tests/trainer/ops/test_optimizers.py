import subprocess
import sys

import pytest
import torch

from eigen_trainer.ops.optimizers import SGD, Adam


@pytest.mark.parametrize("momentum", [None, 0.0, 0.9])
def test_steps_are_those_of_torchs_classes(momentum):
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.randn(5, 3)) for _ in range(3)]
    theirs = [torch.nn.Parameter(each.detach().clone()) for each in ours]
    groups = [(ours[:2], 0.1, 0.01), (ours[2:], 0.02, 0.0)]
    listed = [{"params": theirs[:2], "lr": 0.1, "weight_decay": 0.01}, {"params": theirs[2:], "lr": 0.02}]
    optimizer = Adam(groups) if momentum is None else SGD(groups, momentum)
    oracle = torch.optim.Adam(listed) if momentum is None else torch.optim.SGD(listed, momentum=momentum)
    for step in range(5):
        for weights in (ours, theirs):
            sum(each.sin().sum() for each in weights[step < 2 :]).backward()
        optimizer.step()
        oracle.step()
        oracle.zero_grad()
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(dict(optimizer.state) if momentum != 0 else {}, oracle.state_dict()["state"])


def test_training_does_not_import_the_compiler(store):
    script = f"import sys, eigen_trainer as t; t.fit({str(store.path)!r}, epochs=2); print(*sys.modules)"
    assert "torch._dynamo" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()
