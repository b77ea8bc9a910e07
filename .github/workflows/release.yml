name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  publish:
    needs: ci
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 26
      - name: Check that the tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(node -p "require('./package.json').version")"
      - run: npm run release
      - name: Install and prove the release
        run: |
          GITMOOT_RELEASE_URL="file://$PWD/dist/release" GITMOOT_INSTALL_DIR="$RUNNER_TEMP/bin" sh dist/release/install.sh
          "$RUNNER_TEMP/bin/gitmoot" smoke all
      - run: gh release create "$GITHUB_REF_NAME" dist/release/* --notes-file CHANGELOG.md
        env:
          GH_TOKEN: ${{ github.token }}
