# Without constraints.txt, so that a release that breaks `pip install .` shows here first.
name: latest releases
on:
  schedule:
    - cron: "23 4 * * 1"
  workflow_dispatch:
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: PREDNEXT_TEST_ALL=1 make test CONSTRAINTS=
