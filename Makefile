STACK ?= dev
export CGO_ENABLED := 0
# Real CRDs, chart defaults and plugin schemas. Tests that need them skip without.
export COLDSTART_UPSTREAM ?= $(abspath $(wildcard ../shared/upstream))

LAB := go -C lab run ./cmd/lab

.PHONY: build test lint rehearse drill bench

build:
	go build -o bin/coldstart ./cmd/coldstart

test:
	COLDSTART_KYVERNO="$$($(LAB) tools --path kubectl-kyverno)" go test ./...
	go -C lab test ./...

lint:
	go vet ./...
	go -C lab vet ./...
	lint="$$($(LAB) tools --path golangci-lint)" && "$$lint" run && cd lab && "$$lint" run
	"$$($(LAB) tools --path shellcheck)" .ci/run $$(git ls-files '*.sh')

# SHELL_IN=1 keeps the lab up and opens a shell in it.
rehearse:
	$(LAB) rehearse --stack $(STACK) $(if $(SHELL_IN),--shell)

# DRILLS="upgrade resize" runs only those.
drill:
	$(LAB) drill $(DRILLS)

bench:
	go test -run '^$$' -bench . -benchmem ./internal/catalog ./stacks
