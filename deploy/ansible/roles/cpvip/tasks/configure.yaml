# The two files are checked together, so that neither is replaced if one is wrong.
- name: Validate the config and the secret
  ansible.builtin.command:
    argv: ["{{ _cpvip_program }}", validate, /dev/stdin]
    stdin: |
      {{ cpvip_config | to_nice_yaml(indent=2) | trim }}
      {{ 'secret: ' ~ _cpvip_secrets | to_json(ensure_ascii=false) if _cpvip_has_vip else '' }}
  when: not (ansible_check_mode and _cpvip_installs)
  check_mode: false
  changed_when: false
  failed_when: false
  no_log: true
  register: _cpvip_validation

# cpvip's messages never quote a secret.
- name: Refuse a wrong config
  ansible.builtin.fail:
    msg: "The config on the node is unchanged. {{ _cpvip_validation.stderr | default('', true) | replace('/dev/stdin', 'cpvip_config') or 'cpvip validate did not run.' }}"
  when: _cpvip_validation is not skipped and _cpvip_validation.rc | default(1) != 0

- name: Make the config's folder
  ansible.builtin.file:
    path: "{{ _cpvip_config_file | dirname }}"
    state: directory
    owner: root
    group: root
    mode: "0755"
  when: "'has-config' not in _cpvip_node.stdout_lines"

- name: Keep the old files in memory
  ansible.builtin.slurp:
    src: "{{ item }}"
  loop: "{{ [_cpvip_config_file] + ([_cpvip_secret_file] if _cpvip_has_vip else []) }}"
  when: "'running' in _cpvip_node.stdout_lines and not ansible_check_mode"
  failed_when: false
  no_log: true
  register: _cpvip_old

- name: Change the files and the daemon
  block:
    - name: Write the secret
      ansible.builtin.template:
        src: secret.j2
        dest: "{{ _cpvip_secret_file }}"
        owner: root
        group: root
        mode: "0600"
      when: _cpvip_has_vip
      no_log: true
      diff: false

    - name: Write the config
      ansible.builtin.template:
        src: cpvip.yaml.j2
        dest: "{{ _cpvip_config_file }}"
        owner: root
        group: root
        mode: "0600"
      # A config from before this role may have the secret in it.
      diff: "{{ ansible_diff_mode and 'inline-secret' not in _cpvip_node.stdout_lines }}"

    - name: Enable and start the unit
      ansible.builtin.systemd:
        name: cpvip.service
        enabled: true
        state: started
      when: not (ansible_check_mode and _cpvip_installs)

    - name: Apply the files to a daemon that was running
      ansible.builtin.import_tasks: apply.yaml
      when: "'running' in _cpvip_node.stdout_lines and not ansible_check_mode"

    - name: Report what check mode has skipped
      ansible.builtin.debug:
        msg: A real run would start the installed program.
      when: ansible_check_mode and (_cpvip_installs or 'outdated' in _cpvip_node.stdout_lines)
      changed_when: true

    - name: Wait before the next node
      ansible.builtin.import_tasks: wait.yaml
      when: not ansible_check_mode
  rescue:
    - name: Undo the change
      ansible.builtin.import_tasks: undo.yaml
