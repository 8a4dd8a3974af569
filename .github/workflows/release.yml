name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: ./dist
      - run: target/dist/stacktick-linux-x86_64 doctor
      - run: java -javaagent:target/dist/stacktick.jar=output=target/jar.tick -version && test -s target/jar.tick
      - run: sha256sum stacktick* >SHA256SUMS
        working-directory: target/dist
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes target/dist/*
        env:
          GH_TOKEN: ${{ github.token }}
