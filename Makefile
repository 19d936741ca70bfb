export CGO_ENABLED := 0
# Real CRDs, chart defaults and plugin schemas. `make test` says so when it has none.
export COLDSTART_UPSTREAM ?= $(abspath $(wildcard ../shared/upstream))

# The lab is built from Linux namespaces, and compiles nowhere else.
LINUX := $(filter Linux,$(shell uname -s))
LAB = $(if $(LINUX),go -C lab run ./cmd/lab,$(error The lab needs Linux namespaces, which this system does not have. Run it in a Linux VM))

.PHONY: build test test-tools lint rehearse drill bench dist newcomer

build:
	go build -o bin/coldstart ./cmd/coldstart

# The tests of the module in a folder. Go links each again at every run, unless it is told where to keep it.
tests = cd $(1) && GOGC=400 go test -o "$(CURDIR)/.lab/test/$(1)/" $$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...)
test:
	$(call tests,.)
	$(call tests,examples/own-machines)
	$(if $(LINUX),$(call tests,lab),@echo "Skipped: the tests of the lab, which needs Linux.")
	@[ -n "$(COLDSTART_UPSTREAM)" ] || echo "Skipped: the comparisons with upstream's CRDs, chart values and k3s flags. COLDSTART_UPSTREAM names no folder of them."
	@for program in jq curl ip ssh; do PATH="$$PATH:/usr/sbin" command -v $$program >/dev/null || echo "Skipped: the tests of scripts that run $$program, which is not installed."; done

# The tests that run real programs, which are in the files with the build tag realtools. RUN=Policy runs only those that match.
TOOL_TESTS = $(shell grep -rl --include='*_test.go' '^//go:build.*realtools' internal lab)
RUN ?= ^($(shell sed -n 's/^func \(Test[[:alnum:]_]*\).*/\1/p' $(TOOL_TESTS) | paste -sd '|' -))$$
test-tools:
	$(LAB) tools --link "$(CURDIR)/.lab/bin" kubectl-kyverno promtool amtool alertmanager ntfy oauth2-proxy caddy cert-manager rclone busybox
	export PATH="$(CURDIR)/.lab/bin:$$PATH" && \
	go test -tags realtools -run '$(RUN)' $(addprefix ./,$(sort $(dir $(filter-out lab/%,$(TOOL_TESTS))))) && \
	go -C lab test -tags realtools -timeout 30m -run '$(RUN)' $(patsubst lab/%,./%,$(sort $(dir $(filter lab/%,$(TOOL_TESTS)))))

lint:
	go vet -tags realtools ./...
	go -C lab vet -tags realtools ./...
	lint="$$($(LAB) tools --path golangci-lint)" && "$$lint" run && cd lab && "$$lint" run
	"$$($(LAB) tools --path shellcheck)" .ci/run $$(git ls-files '*.sh')
	"$$($(LAB) tools --path actionlint)" -shellcheck "$$($(LAB) tools --path shellcheck)" .github/workflows/* .gitea/workflows/*

# STACK defaults to dev, or else to the only stack.
# SHELL_IN=1 keeps the lab up and opens a shell in it. STAND_INS=1 leaves installed plugins and kube-vip unused.
# REAL_K3S=1 runs k3s itself, with real containers, and REAL_CILIUM=1 runs Cilium itself. Both need root.
PARTS_IN_USE = $(if $(STAND_INS),--stand-ins) $(if $(REAL_K3S),--real-k3s) $(if $(REAL_CILIUM),--real-cilium)
rehearse:
	$(LAB) rehearse $(if $(STACK),--stack $(STACK)) $(if $(SHELL_IN),--shell) $(PARTS_IN_USE)

# DRILLS="upgrade resize" runs only those. JOBS=1 runs one lab at a time.
drill:
	$(LAB) drill $(DRILLS) $(if $(JOBS),--jobs $(JOBS)) $(PARTS_IN_USE)

# BENCH=Preview runs only those of the lab's that match, and REPO="ROOT ENTRY_DIR" adds a real Flux repository. See docs/performance.md.
BENCH ?= .
bench:
	go test -run '^$$' -bench . -benchmem ./internal/catalog ./stacks
	go -C lab test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 0 ./cmd/lab
	FLUX="$$($(LAB) tools --path flux)" go test -run '^$$' -bench . -timeout 30m ./cmd/coldstart -repository "$(REPO)"

# From the last commit. VERSION defaults to git describe, and TARGETS to all four.
DIST_FLAGS ?= -trimpath
dist:
	VERSION="$(VERSION)" TARGETS="$(TARGETS)" internal/cmd/dist/dist.sh $(DIST_FLAGS)

# A new user's first steps, from a release archive and from a git URL, each rehearsed.
newcomer:
	$(MAKE) dist TARGETS="$$(go env GOOS)/$$(go env GOARCH)"
	lab/newcomer.sh "dist/$$(cut -d ' ' -f 3 dist/SHA256SUMS)"
