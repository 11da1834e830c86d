# monitoring.md has a runbook entry for each alert. Clusters that share a job are
# told apart by the vip label of cpvip_vip_info.
groups:
  - name: cpvip
    rules:
      - alert: CpvipNoHolder
        expr: sum by (job, vip) (cpvip_vip_info * on (job, instance) group_left () cpvip_vip_holder) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node that can be scraped holds {{ $labels.vip }}."

      - alert: CpvipTwoHolders
        expr: sum by (job, vip) (cpvip_vip_info * on (job, instance) group_left () cpvip_vip_holder) > 1
        # Nodes are scraped at different moments, so a move can look like this for one interval.
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} nodes hold {{ $labels.vip }}."

      - alert: CpvipFlapping
        # A move counts twice, and upgrading three nodes takes up to three moves.
        expr: sum by (job, vip) (cpvip_vip_info * on (job, instance) group_left () increase(cpvip_vip_transitions_total[15m])) > 8
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.vip }} has moved more than four times in 15 minutes."

      - alert: CpvipMemberMissing
        expr: max by (job, vip) (cpvip_vip_info * on (job, instance) group_left () cpvip_cluster_members{state="missing"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A member of the cluster behind {{ $labels.vip }} is missing."

      - alert: CpvipScrapeFailing
        # The other alerts cannot fire when no node can be scraped.
        expr: up{job="cpvip"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "cpvip on {{ $labels.instance }} cannot be scraped."

      - alert: CpvipBackendDown
        expr: max by (job, service, backend) (cpvip_backend_state{state=~"down|unready"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Backend {{ $labels.backend }} of {{ $labels.service }} is down or unready."

      - alert: CpvipNoBackendReady
        # Standbys are left out, because they have no clients.
        expr: |
          cpvip_service_serving_backends == 0
          unless on (job, instance) (cpvip_vip_holder == 0 and on (job, instance) cpvip_vip_info)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} has no serving backend on {{ $labels.instance }}."

      - alert: CpvipServiceUnreachable
        expr: cpvip_service_reachable == 0 and on (job, instance) cpvip_vip_holder == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "New connections to {{ $labels.service }} do not reach the holder, {{ $labels.instance }}."

      - alert: CpvipNodeCannotServe
        # When no node serves it, one of the alerts above fires instead.
        expr: cpvip_service_served_here == 0 and on (job, service) cpvip_service_served_here == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not serve {{ $labels.service }}, although another node can."

      - alert: CpvipCertificateExpiring
        # Only in the last tenth of its life, since some last no more than 30 days by design.
        expr: |
          min by (job, service, backend) (
            cpvip_backend_certificate_expiry_timestamp_seconds - time() < 30 * 86400
            unless cpvip_backend_certificate_expiry_timestamp_seconds - time()
              > (cpvip_backend_certificate_expiry_timestamp_seconds - cpvip_backend_certificate_start_timestamp_seconds) / 10
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.backend }} has less than 30 days left."

      - alert: CpvipCredentialExpiring
        expr: sum by (job, instance) (cpvip_warnings{code=~"credential-expiring|credential-expired"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A CA, certificate or token that cpvip on {{ $labels.instance }} depends on is expiring."

      - alert: CpvipNearConnectionLimit
        expr: cpvip_service_connections / cpvip_service_connection_limit > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} is at {{ $value | humanizePercentage }} of its connection limit."

      - alert: CpvipReloadRefused
        expr: cpvip_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new config, and still runs the previous one."

      - alert: CpvipBGPSessionDown
        expr: cpvip_bgp_session_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no BGP session with {{ $labels.router }}."

      - alert: CpvipBGPMisconfigured
        expr: cpvip_warnings{code=~"bgp-(wrong-as|wrong-password|blocked|session-taken|no-router|family-missing)"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot announce the VIP to a router: {{ $labels.code }}."

      - alert: CpvipBGPSessionFlapping
        expr: increase(cpvip_bgp_session_drops_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "The BGP session of {{ $labels.instance }} with {{ $labels.router }} keeps ending."

      - alert: CpvipBFDDown
        expr: cpvip_bfd_session_up == 0 and cpvip_bgp_session_up == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "BFD between {{ $labels.instance }} and {{ $labels.router }} is down."

      - alert: CpvipRouteFiltered
        expr: cpvip_bgp_route_in_use == 0 and cpvip_bgp_session_up == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.router }} does not use the route of the holder, {{ $labels.instance }}."

      - alert: CpvipNotRouted
        expr: cpvip_route_in_use == 0 or (cpvip_vip_holder == 1 and on (job, instance) cpvip_route_state{state="failing"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No router sends the VIP's packets to the holder, {{ $labels.instance }}."
