"""Compiled CPU kernels for the three things an epoch spends its time on: U, sparse products and dropout.

They serve float32 on the CPU. Everything else takes the same steps in plain torch, as a GPU does.
"""

# torch comes first, so that Numba's kernels run on its OpenMP threads and not on a rival pool.
import torch  # isort: skip
import numba

numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]


def serves(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32


def use_threads(count: int) -> None:
    """Give torch and the kernels the same number of threads, for the calling thread's work."""
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(count)
