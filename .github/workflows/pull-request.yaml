# docs/pull-requests.md says what to configure. Never change the trigger to
# pull_request_target, which would run a fork's code with this repository's secrets.
name: Pull request
on: pull_request
permissions:
  contents: read
concurrency:
  group: pull-request-${{ github.event.pull_request.number }}
  cancel-in-progress: true
defaults:
  run:
    shell: bash
env:
  CGO_ENABLED: "0"
  BASE: ${{ github.event.pull_request.base.sha }}

jobs:
  # No secrets, so forks get this too.
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Check every stack
        run: |
          make build
          status=0
          for file in Pulumi.*.yaml; do
            stack=${file#Pulumi.}
            case $stack in *.*.yaml) continue ;; esac # such as Pulumi.dev.deploy.yaml
            bin/coldstart check --stack "${stack%.yaml}" --format github || status=1
          done
          exit "$status"
      - name: Show the diff
        if: ${{ !cancelled() }}
        run: go run ./internal/cmd/review write --base "$BASE" >>"$GITHUB_STEP_SUMMARY"
      - name: Test
        if: ${{ !cancelled() }}
        run: |
          if [[ -f Pulumi.dev.yaml && -f Pulumi.prod.yaml && -f gitops/apps/services/whoami.yaml ]]; then
            go test ./...
          else
            echo "Skipped: the Go tests read the example stacks and apps, which this project does not have."
          fi

  # Only for branches of this repository, whose authors can already push to it.
  comment:
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ${{ vars.COLDSTART_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 30
    environment: preview
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Build
        id: build
        run: |
          go build -o bin/review ./internal/cmd/review
          go list -m -f 'pulumi={{slice .Version 1}}' github.com/pulumi/pulumi/sdk/v3 >>"$GITHUB_OUTPUT"
      - uses: pulumi/actions@v7
        if: vars.PULUMI_BACKEND_URL != ''
        with:
          pulumi-version: ${{ steps.build.outputs.pulumi }}
      - name: Diff and preview
        env:
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
        run: bin/review write --base "$BASE" ${PULUMI_BACKEND_URL:+--preview} >bin/comment.md
      - name: Post the comment
        if: ${{ !cancelled() }}
        env:
          FORGE_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
        run: bin/review post <bin/comment.md
