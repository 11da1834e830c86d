# An example. Keep cpvip_secret out of this file, in Ansible Vault.
all:
  vars:
    cpvip_package: /path/to/dist/cpvip_0.1.0_linux_amd64.deb
    control_plane_addresses: "{{ groups.control_plane | map('extract', hostvars, 'ansible_host') | list }}"

control_plane:
  hosts:
    cp1: {ansible_host: 192.0.2.11}
    cp2: {ansible_host: 192.0.2.12}
    cp3: {ansible_host: 192.0.2.13}
  vars:
    cpvip_config:
      vip: 192.0.2.100
      peers: "{{ control_plane_addresses }}"

workers:
  hosts:
    worker1: {ansible_host: 192.0.2.21}
  vars:
    cpvip_config:
      services:
        - name: kube-apiserver
          address: 127.0.0.1
          port: 6443
          follow: "{{ control_plane_addresses }}"
      http:
        listen: 127.0.0.1:7641
