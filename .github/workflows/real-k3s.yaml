# Runs the lab on real k3s, with the published binary and images. It needs no secret, and reaches no stack.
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
  # coldstart init removes the example stacks, so nothing more runs in an owner's repository.
  examples:
    runs-on: ubuntu-24.04
    outputs:
      present: ${{ steps.look.outputs.present }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: look
        run: if grep -qs example.com Pulumi.dev.yaml; then echo present=true >>"$GITHUB_OUTPUT"; fi

  lab:
    needs: examples
    if: needs.examples.outputs.present == 'true'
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
      - name: Run the lab as root
        run: sudo --set-home env "PATH=$PATH" make REAL_K3S=1 ${{ matrix.target }}
      - name: Make the logs readable
        if: always()
        run: sudo tar -czf lab.tar.gz .lab
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: lab-${{ strategy.job-index }}
          path: lab.tar.gz
