# docs/development.md says what each target does and needs.

GO ?= go
GOLANGCI_LINT ?= golangci-lint

MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod */go.mod */*/go.mod))
TAGS := programs,soak,vm,guest

# The race detector needs cgo, which Go turns off where there is no C compiler.
RACE ?= $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race)
# This many tests in the lab keep two cores about 70% busy. With more, checks and heartbeats time out.
PARALLEL ?= 6
GO_TEST_FLAGS = -count=1 -parallel $(PARALLEL) $(TESTFLAGS)
# With the race detector these take minutes more. test/e2e runs the same daemon under it.
UNRACED := test/e2e/holder test/layouts cluster/internal/simulator
QUIET_TEST := PacketLossAloneMovesNothing
QUIET_TIME ?= 1h

.PHONY: build generate demo test test-unit test-e2e test-unrelayed test-unraced test-direct test-programs test-routed test-kube soak soak-quiet vet lint clean
.PHONY: bench bench-relay bench-failover bench-faults bench-routed bench-kube bench-saturation

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/cpvip ./cmd/cpvip

generate:
	$(GO) generate ./internal/direct

demo:
	@$(GO) run ./test/demo

# One after another even under -j, so that no daemon under test starves.
test:
	$(MAKE) -j 1 --keep-going --no-print-directory test-unit test-e2e test-unrelayed test-unraced

# By default, the race detector makes each package's exit take a second.
test-unit:
	GORACE=atexit_sleep_ms=0 $(GO) test $(RACE) $(GO_TEST_FLAGS) $$($(GO) list ./... | grep -v -e '/test/e2e$$' -e /test/e2e/unrelayed $(UNRACED:%=-e /%))

test-e2e:
	$(GO) test $(RACE) $(GO_TEST_FLAGS) ./test/e2e

test-unrelayed:
	CGO_ENABLED=0 $(GO) test $(GO_TEST_FLAGS) ./test/e2e/unrelayed

# A test here needs less than half the CPU time of one in test/e2e, so twice as many fit.
test-unraced:
	CGO_ENABLED=0 $(GO) test -p 1 -count=1 -parallel $$((2 * $(PARALLEL))) $(TESTFLAGS) $(UNRACED:%=./%)

test-direct:
	CPVIP_TEST_FORWARDING=direct CGO_ENABLED=0 $(GO) test -p 1 $(GO_TEST_FLAGS) ./test/e2e ./test/e2e/holder ./test/layouts

test-programs:
	GO=$(GO) test/run-tagged programs $(GO_TEST_FLAGS)

test-routed:
	$(GO) test -tags programs $(GO_TEST_FLAGS) ./test/routed -slow

test-kube:
	$(GO) -C test/kube test -v $(GO_TEST_FLAGS) .

soak:
	GO=$(GO) test/run-tagged soak -v -timeout 2h -skip $(QUIET_TEST) $(GO_TEST_FLAGS)

soak-quiet:
	$(GO) test -tags soak -v -timeout 0 -run $(QUIET_TEST) $(GO_TEST_FLAGS) ./test/soak -quiet-time $(QUIET_TIME)

# One after another even under -j, since each needs the machine to itself. Each fails if it misses a goal.
bench:
	$(MAKE) -j 1 --keep-going bench-relay bench-failover bench-faults bench-routed bench-kube

bench-relay: build
	CPVIP_TEST_BINARY=$(CURDIR)/bin/cpvip $(GO) run ./test/bench/relay $(BENCHFLAGS)

bench-failover:
	$(GO) run ./test/bench/outage $(BENCHFLAGS)

bench-faults:
	$(GO) test -p 1 -timeout 1h -run '^$$' -bench 'LostBackend|UnnoticedLoss|UnreadyBackend|Heal|Restore|Evidence|MostVIPs|DirectStall|LocalServer' \
		-benchtime 5x $(BENCHFLAGS) ./test/e2e ./test/e2e/holder ./test/e2e/unrelayed

bench-routed:
	$(GO) test -tags programs -timeout 1h -run '^$$' -bench 'Outage|Waking|Cost' -benchtime 5x ./test/routed $(BENCHFLAGS)
	$(GO) test -tags programs -timeout 1h -run '^$$' -bench FullTable -benchtime 1x ./test/routed $(BENCHFLAGS)

bench-saturation:
	$(GO) run ./test/bench/outage -saturate 10m

bench-kube:
	$(GO) -C test/kube run ./informers $(BENCHFLAGS)

vet:
	for module in $(MODULES); do $(GO) -C $$module vet -tags $(TAGS) ./... || exit; done

# The linter's cache has absolute paths, so findings from another checkout would lose their nolint comments.
lint: export GOLANGCI_LINT_CACHE = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/cpvip-lint$(CURDIR)
lint:
	for module in $(MODULES); do (cd $$module && $(GOLANGCI_LINT) run --build-tags $(TAGS) ./...) || exit; done

clean:
	rm -rf bin dist

include deploy/release.mk
