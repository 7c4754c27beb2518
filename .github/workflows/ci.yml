name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      # Debian 12, with the oldest Rust that muslin supports. A slim image would not do: it leaves
      # out /usr/share/doc, where pyverbs keeps its tests, and git, which the checkout needs.
      image: rust:1.95-bookworm
      # The checks make namespaces, mount in them, and read their own children's memory.
      options: >-
        --init --cap-add SYS_ADMIN --cap-add NET_ADMIN --cap-add SYS_PTRACE
        --security-opt apparmor=unconfined
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The checkout belongs to the runner's user, and the container runs as root.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
