name: gitmoot
description: Answer /gitmoot commands in pull request comments with the agents of .github/gitmoot.toml
branding:
  icon: message-square
  color: purple

inputs:
  token:
    description: The token that reads the repo, posts the replies and pushes. Agents do not get it
    default: ${{ github.token }}
  version:
    description: The release to install, such as v0.1.0. By default this action's own tag, else the latest
    default: ""
  watch-issues:
    description: Whether ask commands on issues count too
    default: "false"

runs:
  using: composite
  steps:
    - name: Install gitmoot
      shell: bash
      env:
        GITMOOT_REPOSITORY: ${{ github.action_repository }}
        GITMOOT_VERSION: ${{ inputs.version }}
        ACTION_REF: ${{ github.action_ref }}
      run: |
        if [ -z "$GITMOOT_VERSION" ]; then
          case $ACTION_REF in v*.*.*) export GITMOOT_VERSION=$ACTION_REF ;; esac
        fi
        GITMOOT_INSTALL_DIR=$RUNNER_TEMP/gitmoot-bin sh "$GITHUB_ACTION_PATH/install.sh"
    - name: Answer the comment
      id: answer
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        WATCH_ISSUES: ${{ inputs.watch-issues }}
      # With exec, a cancelled run's signal reaches gitmoot, which then says so on the pull request.
      run: |
        if [ "$WATCH_ISSUES" = true ]; then set -- --watch-issues; fi
        exec "$RUNNER_TEMP/gitmoot-bin/gitmoot" ci "$@"
    - name: Keep the work that was not pushed
      if: always() && steps.answer.outputs.patches
      uses: actions/upload-artifact@v7
      with:
        name: gitmoot-patches
        path: ${{ steps.answer.outputs.patches }}
        overwrite: true
