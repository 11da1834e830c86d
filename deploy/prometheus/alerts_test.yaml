# Cases for `promtool test rules`. Each alert has a moment when it fires, and a
# like one when it must not.
rule_files: [alerts.yaml]
evaluation_interval: 30s

tests:
  - name: holders are counted for each VIP
    interval: 1m
    input_series:
      - {series: 'cpvip_vip_info{job="cpvip", instance="a", vip="192.0.2.100"}', values: 1x20}
      - {series: 'cpvip_vip_info{job="cpvip", instance="b", vip="192.0.2.100"}', values: 1x20}
      - {series: 'cpvip_vip_holder{job="cpvip", instance="a"}', values: 1x4 0x4 1x10}
      - {series: 'cpvip_vip_holder{job="cpvip", instance="b"}', values: 0x4 0x4 1x10}
      # Another cluster, which is well, and a balancer without a VIP.
      - {series: 'cpvip_vip_info{job="cpvip", instance="c", vip="192.0.2.200"}', values: 1x20}
      - {series: 'cpvip_vip_holder{job="cpvip", instance="c"}', values: 1x20}
      - {series: 'cpvip_vip_holder{job="cpvip", instance="worker"}', values: 0x20}
    alert_rule_test:
      - {alertname: CpvipNoHolder, eval_time: 4m}
      - {alertname: CpvipTwoHolders, eval_time: 4m}
      - {alertname: CpvipNoHolder, eval_time: 5m30s}
      - alertname: CpvipNoHolder
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: cpvip, vip: 192.0.2.100}
            exp_annotations: {summary: No node that can be scraped holds 192.0.2.100.}
      - {alertname: CpvipTwoHolders, eval_time: 10m30s}
      - alertname: CpvipTwoHolders
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: cpvip, vip: 192.0.2.100}
            exp_annotations: {summary: 2 nodes hold 192.0.2.100.}

  - name: three moves are not flapping, and one a minute is
    interval: 1m
    input_series:
      - {series: 'cpvip_vip_info{job="cpvip", instance="a", vip="192.0.2.100"}', values: 1x40}
      - {series: 'cpvip_vip_info{job="cpvip", instance="b", vip="192.0.2.100"}', values: 1x40}
      - {series: 'cpvip_vip_transitions_total{job="cpvip", instance="a"}', values: 1x10 2 3 4x10 5+1x15}
      - {series: 'cpvip_vip_transitions_total{job="cpvip", instance="b"}', values: 0x10 1 2 3x10 4+1x15}
    alert_rule_test:
      - {alertname: CpvipFlapping, eval_time: 20m}
      - alertname: CpvipFlapping
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: cpvip, vip: 192.0.2.100}
            exp_annotations: {summary: 192.0.2.100 has moved more than four times in 15 minutes.}

  - name: a node that stays away longer than a reboot
    interval: 1m
    input_series:
      - {series: 'cpvip_vip_info{job="cpvip", instance="a", vip="192.0.2.100"}', values: 1x20}
      - {series: 'cpvip_cluster_members{job="cpvip", instance="a", state="missing"}', values: 0 1x2 0x5 1x10}
      - {series: 'cpvip_cluster_members{job="cpvip", instance="a", state="alive"}', values: 2 1x2 2x5 1x10}
      - {series: 'up{job="cpvip", instance="b"}', values: 1 0x2 1x5 0x10}
      - {series: 'up{job="other", instance="b"}', values: 0x20}
    alert_rule_test:
      - {alertname: CpvipMemberMissing, eval_time: 3m}
      - {alertname: CpvipMemberMissing, eval_time: 9m}
      - {alertname: CpvipScrapeFailing, eval_time: 3m}
      - alertname: CpvipMemberMissing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: cpvip, vip: 192.0.2.100}
            exp_annotations: {summary: A member of the cluster behind 192.0.2.100 is missing.}
      - alertname: CpvipScrapeFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: cpvip, instance: b}
            exp_annotations: {summary: cpvip on b cannot be scraped.}

  - name: a bad backend fires once, however many see it, and a drained one never
    interval: 1m
    input_series:
      - {series: 'cpvip_backend_state{job="cpvip", instance="a", service="api", backend="x:6443", state="down"}', values: 1x2 0x10}
      - {series: 'cpvip_backend_state{job="cpvip", instance="a", service="api", backend="x:6443", state="unready"}', values: 0x2 1x10}
      - {series: 'cpvip_backend_state{job="cpvip", instance="b", service="api", backend="x:6443", state="unready"}', values: 0x2 1x10}
      - {series: 'cpvip_backend_state{job="cpvip", instance="a", service="api", backend="y:6443", state="drained"}', values: 1x13}
    alert_rule_test:
      - {alertname: CpvipBackendDown, eval_time: 4m}
      - alertname: CpvipBackendDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: cpvip, service: api, backend: "x:6443"}
            exp_annotations: {summary: "Backend x:6443 of api is down or unready."}

  - name: no backend matters on a holder or a plain balancer, not on a standby
    interval: 1m
    input_series:
      - {series: 'cpvip_vip_info{job="cpvip", instance="holder", vip="192.0.2.100"}', values: 1x10}
      - {series: 'cpvip_vip_info{job="cpvip", instance="standby", vip="192.0.2.100"}', values: 1x10}
      - {series: 'cpvip_vip_holder{job="cpvip", instance="holder"}', values: 1x10}
      - {series: 'cpvip_vip_holder{job="cpvip", instance="standby"}', values: 0x10}
      - {series: 'cpvip_vip_holder{job="cpvip", instance="worker"}', values: 0x10}
      - {series: 'cpvip_service_serving_backends{job="cpvip", instance="holder", service="api"}', values: 1x4 0x5}
      - {series: 'cpvip_service_serving_backends{job="cpvip", instance="standby", service="api"}', values: 0x10}
      - {series: 'cpvip_service_serving_backends{job="cpvip", instance="worker", service="api"}', values: 1x4 0x5}
    alert_rule_test:
      - {alertname: CpvipNoBackendReady, eval_time: 4m}
      - alertname: CpvipNoBackendReady
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: cpvip, instance: holder, service: api}
            exp_annotations: {summary: api has no serving backend on holder.}
          - exp_labels: {severity: critical, job: cpvip, instance: worker, service: api}
            exp_annotations: {summary: api has no serving backend on worker.}

  - name: a certificate with 29 days left, and one with 31
    interval: 1m
    input_series:
      - {series: 'cpvip_backend_certificate_expiry_timestamp_seconds{job="cpvip", instance="a", service="api", backend="x:6443"}', values: 2505600x10}
      - {series: 'cpvip_backend_certificate_expiry_timestamp_seconds{job="cpvip", instance="a", service="api", backend="y:6443"}', values: 2678400x10}
    alert_rule_test:
      - alertname: CpvipCertificateExpiring
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: cpvip, service: api, backend: "x:6443"}
            exp_annotations: {summary: "The certificate of x:6443 has less than 30 days left."}

  - name: certificates that last 30 days have 15 and 2 left, one that lasts a year has 29, and a token is ending
    interval: 1m
    input_series:
      - {series: 'cpvip_backend_certificate_start_timestamp_seconds{job="cpvip", instance="a", service="api", backend="x:6443"}', values: -1296000x10}
      - {series: 'cpvip_backend_certificate_expiry_timestamp_seconds{job="cpvip", instance="a", service="api", backend="x:6443"}', values: 1296000x10}
      - {series: 'cpvip_backend_certificate_start_timestamp_seconds{job="cpvip", instance="a", service="api", backend="y:6443"}', values: -2419200x10}
      - {series: 'cpvip_backend_certificate_expiry_timestamp_seconds{job="cpvip", instance="a", service="api", backend="y:6443"}', values: 172800x10}
      - {series: 'cpvip_backend_certificate_start_timestamp_seconds{job="cpvip", instance="a", service="api", backend="z:6443"}', values: -29030400x10}
      - {series: 'cpvip_backend_certificate_expiry_timestamp_seconds{job="cpvip", instance="a", service="api", backend="z:6443"}', values: 2505600x10}
      - {series: 'cpvip_warnings{job="cpvip", instance="a", code="credential-expiring"}', values: 1x10}
      - {series: 'cpvip_warnings{job="cpvip", instance="b", code="no-ca"}', values: 1x10}
    alert_rule_test:
      - alertname: CpvipCertificateExpiring
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: cpvip, service: api, backend: "y:6443"}
            exp_annotations: {summary: "The certificate of y:6443 has less than 30 days left."}
          - exp_labels: {severity: warning, job: cpvip, service: api, backend: "z:6443"}
            exp_annotations: {summary: "The certificate of z:6443 has less than 30 days left."}
      - alertname: CpvipCredentialExpiring
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: cpvip, instance: a}
            exp_annotations: {summary: "A CA, certificate or token that cpvip on a depends on is expiring."}

  - name: connections grow, and a reload is refused
    interval: 1m
    input_series:
      - {series: 'cpvip_service_connections{job="cpvip", instance="a", service="api"}', values: 800x9 900x10}
      - {series: 'cpvip_service_connection_limit{job="cpvip", instance="a", service="api"}', values: 1000x20}
      - {series: 'cpvip_config_last_reload_successful{job="cpvip", instance="a"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: CpvipNearConnectionLimit, eval_time: 9m}
      - {alertname: CpvipReloadRefused, eval_time: 9m}
      - alertname: CpvipNearConnectionLimit
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: cpvip, instance: a, service: api}
            exp_annotations: {summary: api on a is at 90% of its connection limit.}
      - alertname: CpvipReloadRefused
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: cpvip, instance: a}
            exp_annotations: {summary: "a refused its new config, and still runs the previous one."}

  - name: a firewall on the holder for a moment, then on every node
    interval: 1m
    input_series:
      - {series: 'cpvip_vip_holder{job="cpvip", instance="a"}', values: 1x20}
      - {series: 'cpvip_vip_holder{job="cpvip", instance="b"}', values: 0x20}
      - {series: 'cpvip_service_reachable{job="cpvip", instance="a", service="api"}', values: 1 0 1x5 0x10}
      - {series: 'cpvip_service_reachable{job="cpvip", instance="b", service="api"}', values: 1 0 1x5 0x10}
    alert_rule_test:
      - {alertname: CpvipServiceUnreachable, eval_time: 2m}
      - alertname: CpvipServiceUnreachable
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: cpvip, instance: a, service: api}
            exp_annotations: {summary: "New connections to api do not reach the holder, a."}

  - name: one node cannot serve a service, and none can serve another
    interval: 1m
    input_series:
      - {series: 'cpvip_service_served_here{job="cpvip", instance="a", service="api"}', values: 1x20}
      - {series: 'cpvip_service_served_here{job="cpvip", instance="b", service="api"}', values: 1 0x19}
      - {series: 'cpvip_service_served_here{job="cpvip", instance="a", service="web"}', values: 0x20}
      - {series: 'cpvip_service_served_here{job="cpvip", instance="b", service="web"}', values: 0x20}
    alert_rule_test:
      - {alertname: CpvipNodeCannotServe, eval_time: 4m}
      - alertname: CpvipNodeCannotServe
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: cpvip, instance: b, service: api}
            exp_annotations: {summary: "b could not serve api, although another node can."}

  - name: one session is down, one flaps, and one has neither BFD nor a route in use
    interval: 1m
    input_series:
      - {series: 'cpvip_bgp_session_up{job="cpvip", instance="a", router="r1"}', values: 1 0x19}
      - {series: 'cpvip_bfd_session_up{job="cpvip", instance="a", router="r1"}', values: 1 0x19}
      - {series: 'cpvip_bgp_route_in_use{job="cpvip", instance="a", router="r1"}', values: 1 0x19}
      - {series: 'cpvip_bgp_session_drops_total{job="cpvip", instance="a", router="r1"}', values: 0 1x19}
      - {series: 'cpvip_bgp_session_drops_total{job="cpvip", instance="a", router="r2"}', values: 0+1x20}
      - {series: 'cpvip_bgp_session_up{job="cpvip", instance="a", router="r3"}', values: 1x20}
      - {series: 'cpvip_bfd_session_up{job="cpvip", instance="a", router="r3"}', values: 1 0x19}
      - {series: 'cpvip_bgp_route_in_use{job="cpvip", instance="a", router="r3"}', values: 1 0x19}
    alert_rule_test:
      - {alertname: CpvipBGPSessionDown, eval_time: 2m}
      - alertname: CpvipBGPSessionDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: cpvip, instance: a, router: r1}
            exp_annotations: {summary: a has no BGP session with r1.}
      - {alertname: CpvipBGPSessionFlapping, eval_time: 2m}
      - alertname: CpvipBGPSessionFlapping
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: cpvip, instance: a, router: r2}
            exp_annotations: {summary: The BGP session of a with r2 keeps ending.}
      - {alertname: CpvipBFDDown, eval_time: 4m}
      - alertname: CpvipBFDDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: cpvip, instance: a, router: r3}
            exp_annotations: {summary: BFD between a and r3 is down.}
      - {alertname: CpvipRouteFiltered, eval_time: 2m}
      - alertname: CpvipRouteFiltered
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: cpvip, instance: a, router: r3}
            exp_annotations: {summary: "r3 does not use the route of the holder, a."}

  - name: a session's fault is named
    interval: 1m
    input_series:
      - {series: 'cpvip_warnings{job="cpvip", instance="a", code="bgp-wrong-as"}', values: 1x9}
      - {series: 'cpvip_warnings{job="cpvip", instance="b", code="bgp-session-down"}', values: 1x9}
    alert_rule_test:
      - {alertname: CpvipBGPMisconfigured, eval_time: 1m}
      - alertname: CpvipBGPMisconfigured
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, job: cpvip, instance: a, code: bgp-wrong-as}
            exp_annotations: {summary: "a cannot announce the VIP to a router: bgp-wrong-as."}

  - name: only the holder's route counts
    interval: 1m
    input_series:
      - {series: 'cpvip_route_in_use{job="cpvip", instance="a"}', values: 1 0x9}
      - {series: 'cpvip_vip_holder{job="cpvip", instance="b"}', values: 1x10}
      - {series: 'cpvip_route_state{job="cpvip", instance="b", state="failing"}', values: 0 1x9}
      - {series: 'cpvip_vip_holder{job="cpvip", instance="c"}', values: 0x10}
      - {series: 'cpvip_route_state{job="cpvip", instance="c", state="failing"}', values: 1x10}
    alert_rule_test:
      - {alertname: CpvipNotRouted, eval_time: 1m}
      - alertname: CpvipNotRouted
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: cpvip, instance: a}
            exp_annotations: {summary: "No router sends the VIP's packets to the holder, a."}
          - exp_labels: {severity: critical, job: cpvip, instance: b}
            exp_annotations: {summary: "No router sends the VIP's packets to the holder, b."}
