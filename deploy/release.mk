# Installing, packaging, and the tests that need a virtual machine.

PREFIX ?= /usr/local
DESTDIR ?=
ARCHES ?= amd64 arm64
DIST ?= dist
GO ?= go

RELEASE := $(shell sed -n 's/^const Version = "\(.*\)"/\1/p' internal/status/version.go)
STAGE := $(DIST)/.stage
HOST_ARCH = $(shell $(GO) env GOHOSTARCH)

# The timestamp of every file in a release: the last commit's, or else a fixed one.
ifndef SOURCE_DATE_EPOCH
SOURCE_DATE_EPOCH := $(shell git log -1 --format=%ct 2>/dev/null || echo 1000000000)
endif
export SOURCE_DATE_EPOCH

.PHONY: install install-staged image dist test-vm test-cluster need-go

# Staged outside the checkout, so that sudo leaves no file of root's in it.
install:
	stage=$$(mktemp -d) && trap 'rm -rf "$$stage"' EXIT && $(MAKE) --no-print-directory install-staged STAGE="$$stage"

install-staged: $(STAGE)/share
	$(call install-files,$(STAGE)/cpvip,$(DESTDIR)$(PREFIX),$(PREFIX))

image: $(STAGE)/tools/image $(ARCHES:%=$(STAGE)/%/image)
	$< -o $(DIST)/cpvip_$(RELEASE)_image.tar -names localhost/cpvip:$(RELEASE) \
		-entrypoint cpvip -cmd run $(foreach arch,$(ARCHES),$(arch)=$(STAGE)/$(arch)/image) \
		>$(DIST)/cpvip_$(RELEASE)_image.digest

dist: image $(ARCHES:%=$(STAGE)/%/packages)
	cd $(DIST) && LC_ALL=C sh -c 'sha256sum cpvip_$(RELEASE)_*' >SHA256SUMS

test-vm:
	$(GO) test -tags vm -count=1 -timeout 2h -v -run TestGuest ./test/vm -stages '$(STAGES)'

test-cluster:
	$(GO) test -tags vm -count=1 -timeout 4h -v -run TestCluster ./test/vm $(TESTFLAGS)

# compile ARCH, OUTPUT
compile = CGO_ENABLED=0 GOOS=linux GOARCH=$1 $(GO) build -trimpath -buildvcs=false -ldflags '-s -w' -o $2 ./cmd/cpvip

# install-files BINARY, FOLDER, the PREFIX at which that folder will be
define install-files
	install -D -m 755 $1 "$2/bin/cpvip"
	install -D -m 644 -t "$2/lib/systemd/system" deploy/systemd/cpvip.service
	sed -i 's|/usr/bin/|$3/bin/|' "$2/lib/systemd/system/cpvip.service"
	install -D -m 644 -t "$2/share/man/man1" $(STAGE)/share/*.1.gz
	install -D -m 644 $(STAGE)/share/bash "$2/share/bash-completion/completions/cpvip"
	install -D -m 644 $(STAGE)/share/fish "$2/share/fish/vendor_completions.d/cpvip.fish"
	install -D -m 644 $(STAGE)/share/zsh "$2/share/zsh/site-functions/_cpvip"
	install -D -m 644 -t "$2/share/cpvip/firewalld" deploy/firewalld/*.xml
	install -D -m 644 -t "$2/share/cpvip/ufw" deploy/ufw/cpvip
	install -D -m 644 -t "$2/share/cpvip" deploy/prometheus/alerts.yaml deploy/prometheus/scrape.yaml deploy/grafana/dashboard.json
	for file in $$(cd deploy && find ansible/cpvip.yaml ansible/inventory.yaml ansible/roles cloud-init/cpvip.yaml cluster-api/control-plane.yaml -type f); do \
		install -D -m 644 deploy/$$file "$2/share/cpvip/$$file" || exit; \
	done
	for file in $$(cd docs && find * -type f); do install -D -m 644 docs/$$file "$2/share/doc/cpvip/$$file" || exit; done
endef

# sudo resets PATH, which is the usual reason for go to be missing.
need-go:
	@command -v $(GO) >/dev/null || { echo 'go is not on PATH. Under sudo, run: sudo env "PATH=$$PATH" make ...' >&2; exit 1; }

# Go knows what is out of date, so the targets below always run.
$(STAGE)/cpvip: need-go
	$(call compile,$(HOST_ARCH),$@)

$(STAGE)/share: $(STAGE)/cpvip need-go
	rm -rf $@ && mkdir -p $@
	CGO_ENABLED=0 $(GO) run -trimpath ./deploy/man $@
	for shell in bash fish zsh; do $< completion $$shell >$@/$$shell || exit; done

$(STAGE)/tools/image $(STAGE)/tools/pack: need-go
	CGO_ENABLED=0 $(GO) -C tools build -trimpath -buildvcs=false -o $(abspath $@) ./$(@F)

$(ARCHES:%=$(STAGE)/%/image): $(STAGE)/%/image: need-go
	$(call compile,$*,$@/usr/bin/cpvip)

$(ARCHES:%=$(STAGE)/%/packages): $(STAGE)/%/packages: $(STAGE)/%/image $(STAGE)/share $(STAGE)/tools/pack
	rm -rf $@
	$(call install-files,$</usr/bin/cpvip,$@/rpm/usr,/usr)
	$(call install-files,$</usr/bin/cpvip,$@/tar.gz,/usr/local)
	cp -al $@/rpm $@/deb
	mv $@/deb/usr/share/zsh/site-functions $@/deb/usr/share/zsh/vendor-completions
	for format in deb rpm tar.gz; do \
		$(STAGE)/tools/pack -config deploy/packages/nfpm.yaml -version $(RELEASE) -arch $* \
			-root $@/$$format -o $(DIST)/cpvip_$(RELEASE)_linux_$*.$$format || exit; \
	done
