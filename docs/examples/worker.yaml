services:
  - name: api
    address: 127.0.0.1
    port: 6443
    follow: [192.0.2.11, 192.0.2.12, 192.0.2.13]
http:
  listen: 127.0.0.1:7641
