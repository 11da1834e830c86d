#cloud-config
# User data for a control-plane node. Fill in the three CAPITAL placeholders, and
# your own addresses. docs/automation.md says more.
write_files:
  - path: /etc/cpvip/cpvip.yaml
    permissions: "0600"
    content: |
      vip: 192.0.2.100
      peers: [192.0.2.11, 192.0.2.12, 192.0.2.13]
      secretFile: /etc/cpvip/secret

  # The same on every node. cpvip refuses the placeholder.
  - path: /etc/cpvip/secret
    permissions: "0600"
    content: |
      __CPVIP_SECRET__

  - path: /etc/cpvip/install.sh
    permissions: "0700"
    content: |
      #!/bin/sh
      set -eu
      # The tar.gz from "make dist", and its line's checksum in SHA256SUMS.
      url='__CPVIP_URL__'
      sha256='__CPVIP_SHA256__'

      package=$(mktemp)
      trap 'rm -f "$package"' EXIT
      curl --fail --silent --show-error --location --retry 10 --retry-connrefused --output "$package" "$url"
      echo "$sha256  $package" | sha256sum --check
      tar -xzf "$package" -C /usr/local --strip-components=1 --no-overwrite-dir
      if command -v restorecon; then restorecon -R /usr/local; fi

      /usr/local/bin/cpvip validate
      systemctl daemon-reload
      systemctl enable --now cpvip.service
      # Not "healthy", which needs an apiserver.
      /usr/local/bin/cpvip wait --for vip --timeout 5m

runcmd:
  # cloud-init goes on after a command that fails, unless it exits. Add kubeadm below.
  - /etc/cpvip/install.sh || exit 1
