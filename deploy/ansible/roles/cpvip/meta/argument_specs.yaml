argument_specs:
  main:
    short_description: Install cpvip as a systemd unit, and apply its config
    options:
      cpvip_package:
        description: A deb, rpm or tar.gz from "make dist". It is a path on the controller, or a URL that the node fetches.
        type: str
        required: true
      cpvip_package_checksum:
        description: Needed for a URL. It is "sha256:" and then the checksum, or the URL of SHA256SUMS.
        type: str
      cpvip_config:
        description: The keys of cpvip.yaml, without secret and secretFile.
        type: dict
        required: true
      cpvip_secret:
        description: The secret, or a list of secrets while you change it. Needed with vip.
        type: raw
      cpvip_allow_handover:
        description: Whether to move the VIP away for a change that its holder refuses. That resets the clients.
        type: bool
      cpvip_wait_for:
        description: What must hold before the next node. With auto, a node that was not down must not be down.
        type: str
        choices: [auto, vip, healthy, nothing]
      cpvip_wait_seconds:
        description: How long to wait for that.
        type: int
