# Sends the findings, each with its story, to GitHub's code scanning.
name: gradfix code scanning

on:
  push:
    branches: [main]

permissions:
  contents: read
  actions: read  # upload-sarif needs it in a private repository
  security-events: write

jobs:
  scan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: OWNER/gradfix@REF
        with:
          args: check --output-format sarif --output gradfix.sarif
          fail-on-findings: false
      - uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: gradfix.sarif
