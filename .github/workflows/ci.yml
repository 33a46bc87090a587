name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

# Each job starts from the users' default python3, and make installs the version in .python-version.
jobs:
  checks:
    name: Lint, types and tests
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - uses: actions/cache@v6
        with:
          path: ~/.cache/uv
          key: uv-${{ runner.os }}-${{ hashFiles('uv.lock') }}
      - run: .ci/run

  smoke:
    name: The demo through dvc repro
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - uses: actions/cache@v6
        with:
          path: ~/.cache/uv
          key: uv-${{ runner.os }}-${{ hashFiles('uv.lock') }}
      - uses: actions/cache@v6
        with:
          path: ~/.cache/huggingface
          key: encoders-${{ hashFiles('params.yaml') }}
      - run: make run
      - name: The registered model predicts, and no tracked file has changed
        run: |
          echo "you are all useless" | .venv/bin/otnn predict models:/demo-chat@challenger -
          git diff --exit-code
