# meta/argument_specs.yaml describes every variable.
cpvip_package_checksum: ""
cpvip_secret: ""
cpvip_allow_handover: false
cpvip_wait_for: auto
cpvip_wait_seconds: 60
