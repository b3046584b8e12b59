# Once a week, opens a pull request with the safe fixes, or brings the open one up to date.
# Turn on "Allow GitHub Actions to create and approve pull requests", in the repository's
# Settings > Actions > General.
name: gradfix bot

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

concurrency: gradfix-bot

jobs:
  propose:
    runs-on: ubuntu-latest
    steps:
      # gradfix makes its own clone, so there is no checkout.
      - uses: OWNER/gradfix@REF
        with:
          args: pr ${{ github.server_url }}/${{ github.repository }}.git
          token: ${{ github.token }}
