name: specs

on: [push, pull_request]

permissions:
  contents: read

jobs:
  specs:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # The package brings a CPU runtime, so no GPU is needed.
      - run: pip install .
      - run: pipeline check specs --strict --format github
      - run: pipeline test specs --junit results.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results
          path: results.xml
