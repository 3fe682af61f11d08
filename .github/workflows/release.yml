# This workflow has been checked with actionlint, and has not yet been run.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        machine: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.machine }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag names this version
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Build
        run: scripts/release target/dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.machine }}
          path: |
            target/dist
            !target/dist/SHA256SUMS

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: target/dist
          merge-multiple: true
      - name: Sum the files of both architectures
        working-directory: target/dist
        run: sha256sum bench-* sandbox-bench_* >SHA256SUMS
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          awk -v heading="## ${GITHUB_REF_NAME#v}" '/^## / { own = $0 == heading; next } own' \
            CHANGELOG.md >target/notes.md
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file target/notes.md target/dist/*
