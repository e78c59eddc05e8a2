name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: Everything but the tests on real graphs
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: mamba-org/setup-micromamba@v3
      - name: Make room for PyTorch's CUDA libraries and the environment with SLEPc
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      # Only root can act as several users. sudo would replace PATH, which leads to Python and micromamba.
      - run: sudo env "PATH=$PATH" EIGEN_TEST_DATA=none .ci/run
