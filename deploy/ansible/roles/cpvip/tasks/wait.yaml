# Not "healthy": a new cluster has no apiserver, and a new peer may not run cpvip yet.
- name: Wait until clients are served, if they were before
  ansible.builtin.command: "{{ _cpvip_program }} status"
  when: cpvip_wait_for == 'auto' and 'serving' in _cpvip_node.stdout_lines
  changed_when: false
  register: _cpvip_served
  until: _cpvip_served.rc == 0
  retries: "{{ cpvip_wait_seconds }}"
  delay: 1

- name: Wait for the chosen condition
  ansible.builtin.command: "{{ _cpvip_program }} wait --for {{ cpvip_wait_for }} --timeout {{ cpvip_wait_seconds }}s"
  when: cpvip_wait_for in ['vip', 'healthy']
  changed_when: false
