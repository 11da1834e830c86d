package metrics

import "github.com/prometheus/client_golang/prometheus"

// family is the name, help, labels and type that a set of series shares.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) family {
	return family{prometheus.NewDesc("cpvip_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) family {
	return family{prometheus.NewDesc("cpvip_"+name, help, labels, nil), prometheus.CounterValue}
}

var (
	buildInfo = gauge("build_info", "The running release; always 1.", "version", "goversion")
	health    = gauge("health", "1 for the cluster's state as this node sees it, 0 for the others.", "state")
	warnings  = gauge("warnings", "Active warnings on this node.", "code")

	configInfo = gauge("config_info", "The running config; always 1. Nodes that agree on the cluster-wide keys have the same hash.", "hash")
	configOK   = gauge("config_last_reload_successful", "0 if the last reload was refused, else 1.")
	configTime = gauge("config_last_reload_success_timestamp_seconds", "When the running config was read.")

	vipInfo        = gauge("vip_info", "A VIP that this node may hold; always 1.", "vip", "steering")
	vipHolder      = gauge("vip_holder", "1 while this node holds the VIP, else 0.")
	vipTransitions = counter("vip_transitions_total", "Times that this node took or released the VIP.")
	vipWoken       = counter("vip_clients_woken_total", "Clients of the last holder that answered when this node told them to reconnect.")

	routeState    = gauge("route_state", "1 for what this node announces on a routed network, 0 for the others.", "state")
	routeInUse    = gauge("route_in_use", "On the holder: 1 if a router sends the VIP's packets here, 0 if none does; absent when that is not known.")
	sessionUp     = gauge("bgp_session_up", "1 while the session with the router is established, else 0.", "router")
	sessionDrops  = counter("bgp_session_drops_total", "Times that the session was established and ended.", "router")
	sessionRoutes = gauge("bgp_announced_routes", "Routes that the router has been sent.", "router")
	sessionInUse  = gauge("bgp_route_in_use", "On the holder: 1 if the router sends the VIP's packets here, 0 if not; absent when that is not known.", "router")
	bfdUp         = gauge("bfd_session_up", "1 while BFD with the router is up, else 0; absent without BFD.", "router")

	members = gauge("cluster_members", "Members that this node knows of, itself included.", "state")
	dropped = counter("dropped_packets_total", "Gossip and neighbour (ARP, NDP) packets that were unusable.", "protocol", "reason")
	spliced = counter("spliced_bytes_total", "Bytes relayed by splice, without being copied.")

	logDropped = counter("log_lines_dropped_total", "Lines that were dropped because the reader of the log was too slow.")

	serviceConnections = gauge("service_connections", "Open client connections.", "service")
	serviceLimit       = gauge("service_connection_limit", "Open connections beyond which clients are refused.", "service")
	serviceRefused     = counter("service_refused_connections_total", "Clients that were refused.", "service", "reason")
	serviceServedHere  = gauge("service_served_here", "1 if a client would be served if it came to this node, else 0.", "service")
	serviceReachable   = gauge("service_reachable", "1 if other nodes can connect through the VIP, 0 if not; absent when that is not known.", "service")
	serviceServing     = gauge("service_serving_backends", "Backends that are ready or unverified.", "service")

	backendState       = gauge("backend_state", "1 for the state that the backend is in, 0 for the others.", "service", "backend", "state")
	backendOpen        = gauge("backend_connections", "Open connections to the backend.", "service", "backend")
	backendConnections = counter("backend_connections_total", "Client connections to the backend.", "service", "backend")
	backendFailures    = counter("backend_connect_failures_total", "Attempts to connect a client to the backend that failed.", "service", "backend")
	backendBytes       = counter("backend_bytes_total", "Bytes sent to or received from the backend.", "service", "backend", "direction")
	backendDirect      = gauge("backend_direct", "1 if new clients reach the backend without the relay. Only for a service with direct forwarding.", "service", "backend")
	backendStart       = gauge("backend_certificate_start_timestamp_seconds", "When the backend's certificate became valid.", "service", "backend")
	backendExpiry      = gauge("backend_certificate_expiry_timestamp_seconds", "When the backend's certificate expires.", "service", "backend")
)

var families = []family{
	buildInfo, health, warnings, configInfo, configOK, configTime,
	vipInfo, vipHolder, vipTransitions, vipWoken, members, dropped, spliced, logDropped,
	routeState, routeInUse, sessionUp, sessionDrops, sessionRoutes, sessionInUse, bfdUp,
	serviceConnections, serviceLimit, serviceRefused, serviceServedHere, serviceReachable, serviceServing,
	backendState, backendOpen, backendConnections, backendFailures, backendBytes, backendDirect, backendStart, backendExpiry,
}

// backendStates says of each state whether it counts as serving.
var backendStates = map[string]bool{"ready": true, "unverified": true, "unready": false, "down": false, "drained": false}
