- name: Copy the package
  ansible.builtin.copy:
    src: "{{ cpvip_package }}"
    dest: "{{ _cpvip_package }}"
    mode: "0644"
  when: not _cpvip_from_url
  diff: false
  register: _cpvip_copy

- name: Download the package
  ansible.builtin.get_url:
    url: "{{ cpvip_package }}"
    checksum: "{{ cpvip_package_checksum }}"
    dest: "{{ _cpvip_package }}"
    mode: "0644"
  when: _cpvip_from_url
  register: _cpvip_download

# Later steps go by what is on the node, not by what this run changed. So they finish an interrupted run's work.
- name: Look at the node
  ansible.builtin.shell: |
    if [ -e /etc/kubernetes/manifests/cpvip.yaml ]; then
      echo "This node runs cpvip as a static pod. Remove its manifest first." >&2
      exit 1
    fi
    {{ _cpvip_find_pid }}
    if running=$(readlink "/proc/$pid/exe"); then
      if [ "$(dirname "$running")" != "$(readlink -m {{ _cpvip_prefix }}/bin)" ]; then
        echo "The unit runs $running, and this package installs {{ _cpvip_program }}. Keep the package's format, or uninstall cpvip first." >&2
        exit 1
      fi
      echo running
      {{ _cpvip_say_if_outdated }}
      {{ _cpvip_program }} status >/dev/null && echo serving
    fi
    [ -e {{ _cpvip_config_file }} ] && echo has-config
    grep -Eqs 'secret\W*:' {{ _cpvip_config_file }} && echo inline-secret
    grep -qsF {{ _cpvip_package }} {{ _cpvip_receipt }} && sha256sum --check --status {{ _cpvip_receipt }} && echo installed
    exit 0
  check_mode: false
  changed_when: false
  register: _cpvip_node

# In check mode the copy has not happened, so the receipt still matches.
- name: Decide whether to install
  ansible.builtin.set_fact:
    _cpvip_installs: "{{ 'installed' not in _cpvip_node.stdout_lines or _cpvip_copy is changed or _cpvip_download is changed }}"

- name: Install the package
  ansible.builtin.shell: |
    set -e
    {{ _cpvip_installers[_cpvip_format] }}
    sha256sum {{ _cpvip_package }} {{ _cpvip_program }} {{ _cpvip_unit }} >{{ _cpvip_receipt }}
    {{ _cpvip_find_pid }}
    {{ _cpvip_say_if_outdated }}
  when: _cpvip_installs
  register: _cpvip_install
  # On a new machine, another installer often has the lock.
  until: _cpvip_install is success or _cpvip_install.stderr is not search('lock')
  retries: 60
  delay: 5
  environment:
    LC_ALL: C
