# Numbering uses private parts of Mongoose. This shows within a week when a release changes one.
name: Latest Mongoose

on:
  schedule:
    - cron: '17 4 * * 1'
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Some tests build an earlier release.
      - uses: actions/setup-node@v4
        with:
          node-version: lts/*
          cache: npm
      - uses: mamba-org/setup-micromamba@v2
      - run: npm ci
      - run: npm install --no-save --legacy-peer-deps mongoose@latest
      - run: npm test
