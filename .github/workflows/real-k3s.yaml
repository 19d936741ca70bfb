# Runs the lab on real k3s, with the published binary, plugins and images. It needs no secret, and reaches no stack.
name: Real k3s
on:
  workflow_dispatch:
  schedule:
    - cron: 17 3 * * 1
permissions:
  contents: read
defaults:
  run:
    shell: bash

jobs:
  lab:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        target:
          - rehearse STACK=dev
          - rehearse STACK=prod
          - drill DRILLS="upgrade replace-founder power-cut"
          - drill DRILLS=scale
          - drill DRILLS="restore restore-after-key-rotation"
          - drill DRILLS="bad-k3s-option bad-kube-vip"
          - drill DRILLS=real-app
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: false
      - name: Look for the example stacks, which coldstart init removes
        id: examples
        run: if [[ -e Pulumi.dev.yaml && -e Pulumi.prod.yaml ]]; then echo present=true >>"$GITHUB_OUTPUT"; fi
      - name: Run the lab as root
        if: steps.examples.outputs.present
        run: sudo --set-home env "PATH=$PATH" make REAL_K3S=1 ${{ matrix.target }}
      - name: Make the logs readable
        if: always() && steps.examples.outputs.present
        run: sudo tar -czf lab.tar.gz .lab
      - uses: actions/upload-artifact@v6
        if: always() && steps.examples.outputs.present
        with:
          name: lab-${{ strategy.job-index }}
          path: lab.tar.gz
