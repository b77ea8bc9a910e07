# Copy to .github/workflows/gitmoot.yml, and replace OWNER with the account that publishes gitmoot.
name: gitmoot

on:
  issue_comment:
    types: [created]

permissions:
  contents: write # read is enough if no agent implements
  pull-requests: write
  actions: read
  checks: read
  statuses: read

jobs:
  answer:
    # This only saves runner minutes. gitmoot itself decides what is a command, and who may give one.
    if: >-
      github.event.issue.pull_request &&
      (contains(github.event.comment.body, '/gitmoot') || contains(github.event.comment.body, '@helper'))
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # For each comment, not each pull request: GitHub drops all but one of a group's waiting runs.
    concurrency: gitmoot-${{ github.event.comment.id }}
    steps:
      - name: Install the agent CLI and its sandbox
        run: |
          npm install --global @anthropic-ai/claude-code
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap socat
          # Ubuntu 24.04 keeps bubblewrap from making user namespaces.
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - uses: OWNER/gitmoot@v0.1.0
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
