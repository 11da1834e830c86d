# docs/automation.md says how to run this.
- name: Run cpvip on the control plane
  hosts: control_plane
  become: true
  gather_facts: false
  # One node at a time. The first failure ends the run.
  serial: 1
  roles: [cpvip]

- name: Run cpvip on the workers
  hosts: workers
  become: true
  gather_facts: false
  serial: [1, 25%]
  any_errors_fatal: true
  roles: [cpvip]
