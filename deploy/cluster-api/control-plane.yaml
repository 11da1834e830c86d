# A control plane with cpvip, as a part of a template for clusterctl.
# docs/automation.md lists its variables, and makes its Secret.
#
# cpvip runs as a unit. So /etc/kubernetes/manifests stays empty for kubeadm's
# preflight checks, and "kubeadm reset" does not remove cpvip.
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  replicas: 3
  version: ${KUBERNETES_VERSION}
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: ${MACHINE_TEMPLATE_KIND}
        name: ${CLUSTER_NAME}-control-plane
  kubeadmConfigSpec:
    files:
      # There is no peers key, since the machines' addresses are not known. The nodes find each other through the VIP.
      - path: /etc/cpvip/cpvip.yaml
        owner: root:root
        permissions: "0600"
        content: |
          vip: "${CONTROL_PLANE_ENDPOINT_IP}"
          secretFile: /etc/cpvip/secret

      - path: /etc/cpvip/secret
        owner: root:root
        permissions: "0600"
        contentFrom:
          secret:
            name: ${CLUSTER_NAME}-cpvip
            key: secret

      # clusterctl replaces variables in braces, so the script's own have none.
      - path: /etc/cpvip/install.sh
        owner: root:root
        permissions: "0700"
        content: |
          #!/bin/sh
          set -eu
          url='${CPVIP_URL}'
          sha256='${CPVIP_SHA256}'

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

    preKubeadmCommands:
      # kubeadm needs the endpoint. Without the exit, cloud-init would run it after a failure too.
      - /etc/cpvip/install.sh || exit 1
