import copy
import subprocess
import sys

import pytest
import torch

from eigen_trainer.ops.optimizers import Group, Optimizer, Schedule, slots
from eigen_trainer.ops.stacking import stacked


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "torch"])
@pytest.mark.parametrize("momentum", [None, 0.0, 0.9])
def test_each_fit_takes_the_steps_of_torchs_classes(momentum, dtype):
    torch.manual_seed(0)
    rates = [((0.1, 0.01), (0.02, 0.0)), ((0.05, 0.0), (0.2, 0.3))]
    ours = [torch.nn.ParameterList(torch.randn(5, size, dtype=dtype) for _ in range(3)) for size in (3, 2)]
    theirs, oracles = copy.deepcopy(ours), []
    for weights, (first, last) in zip(theirs, rates, strict=True):
        listed = [
            {"params": some, "lr": lr, "weight_decay": decay}
            for some, (lr, decay) in ((weights[:2], first), (weights[2:], last))
        ]
        oracles.append(
            torch.optim.Adam(listed) if momentum is None else torch.optim.SGD(listed, momentum=momentum)
        )
    schedulers = [torch.optim.lr_scheduler.StepLR(each, 2 + at, 0.5) for at, each in enumerate(oracles)]

    def groups(weights, first, last):
        return [Group(list(weights)[:2], *first, momentum), Group(list(weights)[2:], *last, momentum)]

    states = [slots(groups(weights, *own)) for weights, own in zip(ours, rates, strict=True)]
    steps = [0, 0]
    for fits in ([0], [0, 1], [1]):  # so that a stack holds fits at different steps
        stack, schedules = (
            stacked([ours[at] for at in fits]),
            [Schedule(steps[at], 0.5, 2 + at) for at in fits],
        )
        optimizer = Optimizer(groups(stack, *rates[0]), [states[at] for at in fits], schedules)
        for _ in range(3):
            optimizer.zero_grad()
            for weights in (stack, *(theirs[at] for at in fits)):
                sum(each.cos().sum() for each in weights).backward()
            optimizer.step()
            for at in fits:
                oracles[at].step()
                oracles[at].zero_grad()
                schedulers[at].step()
                steps[at] += 1
    for weights, own, others, oracle in zip(ours, states, theirs, oracles, strict=True):
        torch.testing.assert_close(list(weights), list(others))
        kept = {name.split("/")[1]: each for slot in own for name, each in slot.state.items()}
        for number, state in oracle.state_dict()["state"].items():
            for name in state.keys() - {"step"}:
                torch.testing.assert_close(kept[f"{number}.{name}"], state[name])


def test_training_does_not_import_the_compiler(store):
    script = f"import sys, eigen_trainer as t; t.fit({str(store.path)!r}, epochs=2); print(*sys.modules)"
    assert "torch._dynamo" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()
