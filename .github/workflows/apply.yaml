# Started by hand, from the branch that the stack follows. Give the environment
# of the stack's name required reviewers, and it waits for their approval too.
name: Apply
on:
  workflow_dispatch:
    inputs:
      stack:
        description: The stack to update
        required: true
        type: string
      confirm:
        description: Its name once more
        required: true
        type: string
permissions:
  contents: read
concurrency: apply-${{ inputs.stack }}
defaults:
  run:
    shell: bash
env:
  CGO_ENABLED: "0"
  STACK: ${{ inputs.stack }}

jobs:
  apply:
    # It must reach Proxmox, the nodes and the git server.
    runs-on: ${{ vars.COLDSTART_RUNNER || 'self-hosted' }}
    timeout-minutes: 360
    environment: ${{ inputs.stack }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Check the request
        id: request
        env:
          CONFIRM: ${{ inputs.confirm }}
        run: |
          go run ./internal/cmd/review may-apply
          go list -m -f 'pulumi={{slice .Version 1}}' github.com/pulumi/pulumi/sdk/v3 >>"$GITHUB_OUTPUT"
      - uses: pulumi/actions@v7
        with:
          pulumi-version: ${{ steps.request.outputs.pulumi }}
      - name: Apply
        env:
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
        run: pulumi up --stack "$STACK" --yes --diff --non-interactive
