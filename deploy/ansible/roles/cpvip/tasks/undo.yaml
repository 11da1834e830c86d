# Left on the disk, refused files would be used at the next boot.
- name: Put the old files back
  ansible.builtin.copy:
    content: "{{ item.content | b64decode }}"
    dest: "{{ item.item }}"
    owner: root
    group: root
    mode: "0600"
  loop: "{{ _cpvip_old.results | selectattr('content', 'defined') | list }}"
  no_log: true
  diff: false
  register: _cpvip_restored

- name: Apply the old files
  ansible.builtin.shell: "{{ _cpvip_program }} reload || {{ _cpvip_program }} restart"
  when: _cpvip_restored is changed
  failed_when: false
  register: _cpvip_reapplied

- name: Fail with the cause
  ansible.builtin.fail:
    msg: >-
      {{ ansible_failed_result.stderr | default('') or ansible_failed_result.stdout | default('') or ansible_failed_result.msg | default('') }}
      {{ 'The old files are back.' if _cpvip_restored is changed else '' }}
      {{ 'The daemon did not take them: ' ~ _cpvip_reapplied.stderr if _cpvip_reapplied.rc | default(0) != 0 else '' }}
