# Runs the bot over the repositories in targets.txt, one clone URL a line, on four machines.
# A workflow's own token reaches one repository only: the secret GRADFIX_TOKEN must be able to
# write contents and pull requests in all of them.
name: gradfix bot for many repositories

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency: gradfix-fleet

jobs:
  propose:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: OWNER/gradfix@REF
        with:
          # --max-prs counts for each shard.
          args: >-
            pr --targets-file targets.txt --max-prs 5
            --shard ${{ matrix.shard }}/${{ strategy.job-total }}
          token: ${{ secrets.GRADFIX_TOKEN }}
