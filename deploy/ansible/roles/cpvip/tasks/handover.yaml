- name: Ask who holds the VIP
  ansible.builtin.command: "{{ _cpvip_program }} status -o json"
  register: _cpvip_status
  changed_when: false
  # It also exits 1 while no apiserver serves.
  failed_when: _cpvip_status.stdout == ''

# With BGP a standby refuses the change too, so the clients would be reset for nothing.
- name: Hand the VIP over
  ansible.builtin.command: "{{ _cpvip_program }} handover"
  when:
    - (_cpvip_status.stdout | from_json).role == 'holder'
    - (_cpvip_status.stdout | from_json).routing.announce | default('') != 'bgp'
