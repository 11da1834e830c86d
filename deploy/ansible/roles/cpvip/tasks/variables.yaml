- name: Refuse variables that cannot work
  ansible.builtin.fail:
    msg: "{{ _cpvip_mistakes | selectattr('made') | map(attribute='fix') | join(' ') }}"
  when: _cpvip_mistakes | selectattr('made') | list | length > 0
  vars:
    _cpvip_mistakes:
      - made: "{{ _cpvip_format == '' }}"
        fix: cpvip_package must end in .deb, .rpm or .tar.gz.
      - made: "{{ _cpvip_from_url and cpvip_package_checksum == '' }}"
        fix: A URL needs cpvip_package_checksum, as in sha256:CHECKSUM.
      - made: "{{ not _cpvip_from_url and cpvip_package_checksum != '' }}"
        fix: cpvip_package_checksum is only checked for a URL, so remove it.
      - made: "{{ 'secret' in cpvip_config or 'secretFile' in cpvip_config }}"
        fix: Remove secret and secretFile from cpvip_config, and set cpvip_secret.
      - made: "{{ _cpvip_has_vip and cpvip_secret is falsy }}"
        fix: A config with vip needs cpvip_secret.
      - made: "{{ _cpvip_has_vip and ansible_play_batch | length > 1 and not ansible_check_mode }}"
        fix: 'Give the play "serial: 1", so that a bad change stops at the first node.'
