# Each target fetches HAProxy into .tools/ if the machine has none.
# Set HAPROXY to use another.
HAPROXY ?= $$(scripts/get-haproxy)
with-haproxy = haproxy=$(HAPROXY) &&

# The servers of scripts/get-servers, once it has been run. Without them, their tests skip.
export PATH := $(CURDIR)/.tools/servers/bin:$(PATH)

# Every build but the tests' has these settings, so that they share one cache.
static = CGO_ENABLED=0 GOFLAGS="-trimpath $(shell go env GOFLAGS)"

.PHONY: build demo test e2e generate manifests lint released dist bench soak conformance modules

build:
	$(static) go build -o bin/lbctl ./cmd/lbctl

demo: build
	@$(with-haproxy) bin/lbctl demo --haproxy "$$haproxy"

# The race detector needs a C compiler.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

# CONTRIBUTING.md shows how to run one test on one HAProxy version.
# Set FULL for the long form of the simulation, and the tests of huge inputs.
go-test = $(with-haproxy) LBCTL_TEST_HAPROXY="$$haproxy" go test $(RACE) $(if $(FULL),,-short) -count=1 -timeout=20m -parallel=4 \
	$(if $(RUN),-run="$(RUN)") $(if $(SKIP),-skip="$(SKIP)") $(or $(PACKAGES),$1)
race-notice = [ -n "$(RACE)" ] || echo "The tests run without the race detector, which needs a C compiler and RACE=-race."

# The packages' own tests, the simulation, and the main job on real HAProxy.
test:
	@$(race-notice)
	$(call go-test,$$(go list ./... | grep -v /internal/test/e2e))

# The rest, by topic, on real HAProxy and the platforms' real servers.
e2e:
	@$(race-notice)
	$(call go-test,./internal/test/e2e/$(or $(TOPIC),...))

# The official suite of Gateway API. It needs root and scripts/get-servers. Set RUN to one test's name, or REPORT to a file to write.
conformance:
	cd conformance && $(static) go build -o ../.tools/echo-basic sigs.k8s.io/gateway-api/conformance/echo-basic
	$(with-haproxy) haproxy=$$(realpath -s "$$haproxy") && cd conformance && LBCTL_TEST_HAPROXY="$$haproxy" $(static) \
		go test -count=1 -timeout=15m -parallel=8 . -args $(if $(RUN),-run-test="$(RUN)") $(if $(REPORT),-report-output="$(abspath $(REPORT))")

# The modules of their own keep their dependencies out of lbctl's.
modules: conformance
	$(with-haproxy) haproxy=$$(realpath -s "$$haproxy") && cd examples/controller-runtime && LBCTL_TEST_HAPROXY="$$haproxy" $(static) go test -count=1 .

# Writes the files in api/, and the golden files of render and the planners. The promises are read from the rest, so they come last.
generate:
	$(static) go test ./render ./internal/kube/plan -update
	$(static) go test ./internal/input/config -run Schemas -update
	$(static) go test ./internal/daemon/httpapi -update
	$(static) go test ./internal/cli -run Promises -update

# Gives the chart its copy of the alerts, and writes the plain manifests from the chart. It needs helm, which scripts/get-servers fetches.
manifests:
	cp deploy/alerts.yaml deploy/chart/alerts.yaml
	text=$$(scripts/manifests) && printf '%s\n' "$$text" >deploy/kubernetes.yaml

# The linter caches findings with their paths, so checkouts that share a cache get each other's.
vet-and-lint = $(static) go vet $1 && $(static) GOLANGCI_LINT_CACHE="$(CURDIR)/.tools/lint-cache" golangci-lint run $1
lint:
	$(static) go build ./...
	$(call vet-and-lint,./... ./.ci/outside)
	cd conformance && $(call vet-and-lint,./...)
	cd examples/controller-runtime && $(call vet-and-lint,./...)

# Holds the Go API to the last release.
released:
	$(static) scripts/build-released-programs

dist:
	scripts/dist $(ARCHES)

# Set PARTS to some of "changes checks commands reloads requests throughput https footprint kubernetes fleet wide" to run only those.
# The part "services" is the end of "changes", by itself.
bench: build
	$(static) go build -o bin/bench ./internal/test/bench
	$(if $(filter-out kubernetes,$(or $(PARTS),all)),@$(with-haproxy) bin/bench -lbctl bin/lbctl -haproxy "$$(realpath -s "$$haproxy")" $(filter-out kubernetes,$(PARTS)))
	$(if $(filter kubernetes,$(or $(PARTS),kubernetes)),$(with-haproxy) LBCTL_TEST_HAPROXY="$$haproxy" $(static) go test -run=NONE -bench=. -benchtime=1x ./internal/test/e2e/kubernetes)

soak:
	LBCTL_SOAK=1 go test -count=1 -timeout=90m -run=^TestSimulation -v ./internal/test/simulation
	$(with-haproxy) LBCTL_SOAK=1 LBCTL_TEST_HAPROXY="$$haproxy" go test -count=1 -timeout=20m -run=TestSoak -v ./internal/test/e2e/daemon
