# Annotates the files that a pull request changes, and fails if they hold a finding.
name: gradfix check

on: pull_request

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # --changed-since needs the history
          persist-credentials: false
      - uses: OWNER/gradfix@REF
        with:
          args: >-
            check --output-format github
            --changed-since ${{ github.event.pull_request.base.sha }}
