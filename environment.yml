# SLEPc and MPI, which pip cannot supply. Install the project into it with `pip install .`.
name: eigen-service
channels:
  - conda-forge
dependencies:
  - python=3.14
  - petsc=3.26=real*
  - petsc4py
  - slepc4py
  - openmpi
  - numpy
  - scipy
  - numba
  # PyTorch only reads data sets here. With this build in place, pip does not fetch the CUDA one.
  - pytorch=*=cpu_generic*
  - pip
