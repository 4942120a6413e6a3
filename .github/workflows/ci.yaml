name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      # It brings kube-controller-manager, which the tests of deletion need.
      - uses: mamba-org/setup-micromamba@v2
      - name: Let the tests run the image in a user namespace
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          # The version comes from the tags.
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: make dist image
      - run: make image VARIANT=bash IMG=jsonnet-controller:bash DIST=dist/bash
      - run: docker build . && docker build --target bash .
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
