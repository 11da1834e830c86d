- name: Check the variables
  ansible.builtin.import_tasks: variables.yaml

- name: Install the program
  ansible.builtin.import_tasks: install.yaml

- name: Configure and run the daemon
  ansible.builtin.import_tasks: configure.yaml
