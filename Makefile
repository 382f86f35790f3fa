# `make help` lists the targets.

PREFIX ?= $(if $(ROOT),/usr/local,$(HOME)/.local)
ARCHES ?= amd64 arm64 armv7 loong64
DIST ?= dist
# The last tag and the commits since; before the first tag, the number of commits.
VERSION ?= $(or $(shell git describe --tags --match 'v[0-9]*' 2>/dev/null | sed 's/^v//; s/-/+/; s/-/./g'),\
	0.0.$(shell git rev-list --count HEAD 2>/dev/null || echo 0))

ROOT := $(filter 0,$(shell id -u))
TOOLS := $(CURDIR)/.cache/bin
PYTHON := $(CURDIR)/.cache/python/bin/python
# Linting with the release's settings shares its compiled packages.
STATIC := CGO_ENABLED=0 GOFLAGS="$(shell go env GOFLAGS) -trimpath"
BUILD = $(STATIC) go build -tags grpcnotrace -ldflags '-s -w -X main.version=$(VERSION)'
MODULES = $(patsubst %/go.mod,%,$(shell find . -name '.?*' -prune -o -name go.mod -print))

comma := ,
SERVER_TAGS := servers$(if $(ROOT),$(comma)root)
TEST_TAGS := $(SERVER_TAGS)$(if $(STATIONGATE_SAMPLES),$(comma)samples)
# -count=1, because Go's test cache cannot see that the binary or a server has changed.
BLACK_BOX := STATIONGATE_BIN="$(CURDIR)/bin/stationgate" go test -count=1

.PHONY: build install run run-centre lint test test-quick test-packages bench bench-more faults soak pilot package clean help

build: ## build bin/stationgate, static and stripped
	$(BUILD) -o bin/stationgate ./gateway/cmd/stationgate

install: build ## copy it to PREFIX/bin: /usr/local for root, ~/.local for others
	install -D -m 755 bin/stationgate "$(DESTDIR)$(PREFIX)/bin/stationgate"

run: build ## show a simulated station's bulletins flowing through the gateway; needs only Go
	@packaging/demo

run-centre: build ## show a dozen simulated stations on a receiver's page; installs RabbitMQ if need be
	@.ci/install rabbitmq
	@packaging/demo-centre

lint: ## check the Go, the Python and the shell scripts
	@.ci/install lint
	for module in $(MODULES); do (cd $$module && export $(STATIC) && \
		go vet -tags servers,root,samples,bench,grpcnotrace ./... && "$(TOOLS)/golangci-lint" run ./...) || exit; done
	for system in windows darwin; do (export GOOS=$$system $(STATIC) && \
		go vet ./plugins/external/... ./plugins/plugintest && go -C plugins/examples/mqtt vet) || exit; done
	"$(PYTHON)" -m ruff check .
	"$(PYTHON)" -m ruff format --check plugins/examples/sqlite
	mkdir -p .cache/stubs && "$(PYTHON)" -m grpc_tools.protoc -I plugins/external/protocol \
		--pyi_out .cache/stubs --grpc_python_out .cache/stubs plugin.proto
	cd plugins/examples/sqlite && MYPYPATH="$(CURDIR)/.cache/stubs" "$(PYTHON)" -m mypy
	shellcheck .ci/run .ci/install packaging/build packaging/demo packaging/demo-centre packaging/scripts/*

# Most tests wait on servers and timers, so more packages run at once than there are cores.
test: build ## install what is missing, then run every test with the race detector
	@.ci/install test
	for module in $(MODULES); do (cd $$module && $(BLACK_BOX) -race -p 4 -timeout 20m -tags $(TEST_TAGS) ./...) || exit; done
	@$(if $(ROOT),,echo "Not root: the tests of power cuts, full disks and systemd were left out.")

test-quick: ## run the tests that need only Go
	go test ./...

test-packages: ## test the packages of all four architectures, and the upgrade from the last release; needs root
	@.ci/install test emulators
	go test -count=1 -timeout 1h -v -tags servers,root,bench ./packaging -args -arches '$(ARCHES)'

bench: build ## measure the binary beside the peers on PATH
	@.ci/install servers peers
	$(BLACK_BOX) -p 1 -timeout 3h -v -tags bench,$(SERVER_TAGS) ./gateway/e2e/bench $(ARGS)

bench-more: build ## measure backlogs, commands, inspect and large folders
	@.ci/install servers
	$(BLACK_BOX) -p 1 -timeout 3h -v -tags bench -run 'TestBacklog$$|TestCompression$$|TestRoundTrip$$|TestReportWithAYearStored' -bench . -benchtime 1x \
		./gateway/e2e/sinks ./gateway/e2e/commands ./gateway/e2e/files ./gateway/e2e/report
	$(BLACK_BOX) -timeout 1h -v -tags bench,servers -run 'TestADayOfRefusals|TestAnIdleDay' ./gateway/e2e/amqp
	$(BLACK_BOX) -timeout 1h -v -tags bench,servers -run 'Bytes|Random|Month|LiveDay' ./gateway/e2e/bundles
	$(BLACK_BOX) -timeout 1h -v -tags bench,servers -run TestRateBesideABareConsumer ./gateway/e2e/receiver

faults: build ## break everything at random, and check that nothing accepted is lost
	@.ci/install servers clusters
	$(BLACK_BOX) -timeout 2h -v -tags $(SERVER_TAGS) -run 'TestNothingAcceptedIsLost|Cheats' ./gateway/e2e/faults -args -full $(ARGS)
	$(BLACK_BOX) -timeout 20m -v ./gateway/e2e/readings -args -full $(ARGS)
	$(if $(ROOT),$(BLACK_BOX) -timeout 20m -v -tags $(SERVER_TAGS) -run TestAReceiverLoses ./gateway/e2e/receiver -args -full $(ARGS))
	$(BLACK_BOX) -timeout 1h -v -tags bench,servers -run TestNothingAcceptedIsLostOnClusters ./gateway/e2e/cluster -args -full $(ARGS)

soak: build ## run for long, and check that memory, descriptors and disk use stay flat
	@.ci/install servers
	$(BLACK_BOX) -timeout 0 -v -tags bench,$(SERVER_TAGS) ./gateway/e2e/soak $(ARGS)

pilot: build ## run many gateways through provincial brokers to a national one
	@.ci/install servers
	$(BLACK_BOX) -timeout 15m -v -tags bench -run TestPilot ./gateway/e2e/pilot $(ARGS)

package: build ## build the debs and rpms for each of ARCHES, in DIST
	@.ci/install nfpm
	$(MAKE) --no-print-directory $(ARCHES:%=bin/%/stationgate) $(ARCHES:%=bin/%/mqtt)
	packaging/build $(VERSION) "$(DIST)" $(ARCHES)

bin/%/stationgate: FORCE
	GOOS=linux GOARCH=$(*:armv7=arm) GOARM=7 $(BUILD) -o $@ ./gateway/cmd/stationgate

bin/%/mqtt: FORCE
	cd plugins/examples/mqtt && GOOS=linux GOARCH=$(*:armv7=arm) GOARM=7 $(BUILD) -o "$(CURDIR)/$@"

FORCE:

clean: ## remove what was built; the tools in .cache stay
	rm -rf bin dist

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-14s %s\n", $$1, $$2 }' Makefile
