# Each target fetches HAProxy into .tools/ if the machine has none.
# Set HAPROXY to use another.
HAPROXY ?= $$(scripts/get-haproxy)
with-haproxy = haproxy=$(HAPROXY) &&

.PHONY: build demo test lint bench soak

build:
	CGO_ENABLED=0 go build -o bin/lbctl ./cmd/lbctl

demo: build
	@$(with-haproxy) bin/lbctl demo --haproxy "$$haproxy"

# The race detector needs a C compiler.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

test:
	@[ -n "$(RACE)" ] || echo "There is no C compiler, so the tests run without the race detector."
	$(with-haproxy) LBCTL_TEST_HAPROXY="$$haproxy" go test $(RACE) -count=1 -parallel=4 $(or $(PACKAGES),./...)

# The linter caches findings with their paths, so checkouts that share a cache get each other's.
lint:
	go build ./...
	go vet ./...
	GOLANGCI_LINT_CACHE="$(CURDIR)/.tools/lint-cache" golangci-lint run

# Set PARTS to some of "changes throughput footprint" to run only those.
bench: build
	go build -o bin/bench ./internal/bench
	@$(with-haproxy) bin/bench -lbctl bin/lbctl -haproxy "$$(realpath -s "$$haproxy")" $(PARTS)

soak:
	LBCTL_SOAK=1 go test -count=1 -timeout=60m -run=TestSimulation$$ -v ./lb
	$(with-haproxy) LBCTL_SOAK=1 LBCTL_TEST_HAPROXY="$$haproxy" go test -count=1 -timeout=20m -run=TestSoak -v ./cmd/lbctl
