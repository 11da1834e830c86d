# On every run, because only the daemon knows whether it has read these files.
- name: Reload the config
  ansible.builtin.command: "{{ _cpvip_program }} reload -o json"
  register: _cpvip_reload
  changed_when: _cpvip_reload.rc == 0 and (_cpvip_reload.stdout | from_json).changed | length > 0
  failed_when: false

- name: Act on the daemon's answer
  vars:
    _cpvip_answer: "{{ _cpvip_reload.stdout | default('{}', true) | from_json }}"
    _cpvip_restart_keys: "{{ _cpvip_answer.needsRestart | default([]) }}"
    _cpvip_upgraded: "{{ 'outdated' in (_cpvip_install if _cpvip_installs else _cpvip_node).stdout_lines }}"
  block:
    # The old program may refuse a key that the new one knows. The restart then decides.
    - name: Fail if the reload was refused
      ansible.builtin.fail:
        msg: "{{ _cpvip_reload.stderr }}"
      when: _cpvip_reload.rc != 0 and _cpvip_restart_keys | length == 0 and not _cpvip_upgraded

    - name: Move the VIP away
      ansible.builtin.include_tasks: handover.yaml
      when: cpvip_allow_handover | bool and _cpvip_restart_keys | intersect(_cpvip_standby_keys) | length > 0

    - name: Restart in place
      ansible.builtin.command: "{{ _cpvip_program }} restart"
      when: _cpvip_upgraded or _cpvip_restart_keys | length > 0
