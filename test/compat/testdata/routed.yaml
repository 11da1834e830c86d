# Every key of announce: bgp.
vip: 203.0.113.100
peers: [198.51.100.11]
secretFile: /etc/cpvip/secret
announce: bgp
bgp:
  as: 65001
  communities: ["65001:100"]
  holdTime: 30s
  routers:
    - address: 198.51.100.1
      as: 65000
      passwordFile: /etc/cpvip/bgp-password
      bfd: true
      nodes: [198.51.100.0/27]
      localAS: 65002
      port: 1790
      source: 198.51.100.11
