export CGO_ENABLED := 0
# Real CRDs, chart defaults and plugin schemas. Tests that need them skip without.
export COLDSTART_UPSTREAM ?= $(abspath $(wildcard ../shared/upstream))

LAB := go -C lab run ./cmd/lab

.PHONY: build test lint rehearse drill bench dist newcomer

build:
	go build -o bin/coldstart ./cmd/coldstart

test:
	COLDSTART_KYVERNO="$$($(LAB) tools --path kubectl-kyverno)" COLDSTART_OAUTH2_PROXY="$$($(LAB) tools --path oauth2-proxy)" \
	COLDSTART_PROMTOOL="$$($(LAB) tools --path promtool)" COLDSTART_AMTOOL="$$($(LAB) tools --path amtool)" go test ./...
	go -C examples/own-machines test ./...
	go -C lab test ./...

lint:
	go vet ./...
	go -C lab vet ./...
	lint="$$($(LAB) tools --path golangci-lint)" && "$$lint" run && cd lab && "$$lint" run
	"$$($(LAB) tools --path shellcheck)" .ci/run $$(git ls-files '*.sh')
	"$$($(LAB) tools --path actionlint)" -shellcheck "$$($(LAB) tools --path shellcheck)" .github/workflows/* .gitea/workflows/*

# STACK defaults to dev, or else to the only stack.
# SHELL_IN=1 keeps the lab up and opens a shell in it. STAND_INS=1 leaves installed plugins and kube-vip unused.
# REAL_CILIUM=1 runs Cilium itself, and needs root.
rehearse:
	$(LAB) rehearse $(if $(STACK),--stack $(STACK)) $(if $(SHELL_IN),--shell) $(if $(STAND_INS),--stand-ins) $(if $(REAL_CILIUM),--real-cilium)

# DRILLS="upgrade resize" runs only those. JOBS=1 runs one lab at a time.
drill:
	$(LAB) drill $(DRILLS) $(if $(JOBS),--jobs $(JOBS)) $(if $(STAND_INS),--stand-ins)

# PARTS="compile scale" runs only those of the lab's parts, and REPO="ROOT ENTRY_DIR" adds a real Flux repository. See docs/performance.md.
bench:
	go test -run '^$$' -bench . -benchmem ./internal/catalog ./stacks
	$(LAB) bench $(PARTS)
	FLUX="$$($(LAB) tools --path flux)" go run ./internal/check/bench $(REPO)

# From the last commit. VERSION defaults to git describe, and TARGETS to all four.
DIST_FLAGS ?= -trimpath
dist:
	go run ./internal/cmd/dist -version "$(VERSION)" -targets "$(TARGETS)" -- $(DIST_FLAGS)

# A new user's first steps, from a release archive and from a git URL, each rehearsed.
newcomer:
	$(MAKE) dist TARGETS="$$(go env GOOS)/$$(go env GOARCH)"
	lab/newcomer.sh "dist/$$(cut -d ' ' -f 3 dist/SHA256SUMS)"
