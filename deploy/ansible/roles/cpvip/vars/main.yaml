_cpvip_from_url: "{{ cpvip_package is match('https?://') }}"
_cpvip_format: "{{ cpvip_package | regex_replace('[?].*') | regex_search('(deb|rpm|tar[.]gz)$') | default('', true) }}"
_cpvip_prefix: "{{ '/usr/local' if _cpvip_format == 'tar.gz' else '/usr' }}"
# The full path, since sudo may leave /usr/local/bin out of PATH.
_cpvip_program: "{{ _cpvip_prefix }}/bin/cpvip"
_cpvip_unit: "{{ _cpvip_prefix }}/lib/systemd/system/cpvip.service"
_cpvip_package: /var/cache/cpvip-package.{{ _cpvip_format }}
# The checksums of the package and of what it installed. It is written last, so an interrupted install is done again.
_cpvip_receipt: /var/cache/cpvip-package.sha256

# The package has no dependencies, so no repository need be reachable.
_cpvip_installers:
  deb: dpkg --force-confold --install {{ _cpvip_package }}
  rpm: rpm --upgrade --replacepkgs --replacefiles --oldpackage {{ _cpvip_package }}
  tar.gz: |
    tar -xzf {{ _cpvip_package }} -C /usr/local --strip-components=1 --no-overwrite-dir
    if command -v restorecon; then restorecon {{ _cpvip_program }} {{ _cpvip_unit }}; fi
    systemctl daemon-reload

# Lines of shell. They compare the programs themselves, since two builds can have one version.
_cpvip_find_pid: pid=$(systemctl show --property MainPID cpvip.service | sed 's/^MainPID=//')
_cpvip_say_if_outdated: >-
  [ ! -e "/proc/$pid/exe" ] || [ "$(sha256sum <"/proc/$pid/exe")" = "$(sha256sum <{{ _cpvip_program }})" ] || echo outdated

_cpvip_config_file: /etc/cpvip/cpvip.yaml
_cpvip_secret_file: /etc/cpvip/secret
_cpvip_has_vip: "{{ cpvip_config.vip | default('') is truthy }}"
# Not "is string", which an older Ansible denies of a value from Vault.
_cpvip_secrets: "{{ ([cpvip_secret] | flatten | map('string') | join('\n')).splitlines() | map('trim') | select | list }}"
# A holder refuses to restart with a change to one of these.
_cpvip_standby_keys: [vip, interface, steering, gossipPort, announce, route.table, route.protocol]
