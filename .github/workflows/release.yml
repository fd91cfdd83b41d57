# NOT YET RUN. Of these wheels, only that for Linux on x86-64 has ever been built; `xtask/cross` checks the other two.
name: Release wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95

      - if: runner.os == 'Linux'
        run: xtask/wheel --release
      - if: runner.os == 'macOS'
        run: pip wheel . --no-deps --wheel-dir target/wheel/dist

      - name: Install it, and read a trace
        run: |
          pip install --no-index target/wheel/dist/*.whl
          tracewell explain examples/pipeline.json.gz
          tracewell query examples/pipeline.json.gz --sql 'select count(*) from slice'
      - name: Record a program
        if: runner.os == 'Linux'
        run: |
          tracewell record --calls -o run.tw -- python -c 'print(sum(range(10 ** 7)))'
          tracewell info --strict run.tw

      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: target/wheel/dist/*.whl
          if-no-files-found: error
