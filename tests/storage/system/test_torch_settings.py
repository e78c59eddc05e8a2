from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from eigen_storage.system.torch_settings import torch_defaults
from tests.torch_settings import DEFAULTS, SETTINGS, in_force


def test_settings_come_back_after_an_error_and_go_on_following_their_parent():
    before = in_force()
    with torch.backends.flags(fp32_precision="tf32"), pytest.raises(KeyError), torch_defaults():
        raise KeyError
    assert in_force() == before


def test_the_thread_that_leaves_first_takes_nothing_from_another():
    with SETTINGS["float64"](), ThreadPoolExecutor(1) as other:
        before, first = in_force(), torch_defaults()
        other.submit(first.__enter__).result()
        with torch_defaults():
            other.submit(first.__exit__, None, None, None).result()
            assert in_force() == DEFAULTS
        assert in_force() == before
