# Copy to .github/workflows/check.yml in the config repository. It is given no secrets, and needs none.
name: Check the config

on: pull_request

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2 # the pull request merged into its base, and the base itself
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - name: Install Agent-Reach
        env:
          # A repository variable: the wheel or Git address of the version that your servers run.
          PACKAGE: ${{ vars.AGENT_REACH_PACKAGE }}
        run: pip install "${PACKAGE:?set the repository variable AGENT_REACH_PACKAGE}"
      - run: reach validate --no-secrets
      - run: reach test
      - name: Say what the change means
        # Add `--fail-on access` or `--fail-on breaking` to stop such changes here.
        run: reach plan HEAD^1 --format markdown >> "$GITHUB_STEP_SUMMARY"
