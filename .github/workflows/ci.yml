name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Use the oldest supported Rust
        run: rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
      - name: Install MariaDB in place of the runner's MySQL
        run: |
          sudo apt-get update
          sudo apt-get purge --yes 'mysql-server*' 'mysql-client*'
          sudo rm -rf /var/lib/mysql
          sudo DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends mariadb-server
      - run: .ci/run
