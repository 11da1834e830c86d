package diag

// The daemon and its files.
var (
	NotChecked = aboutDaemon.define(Kind{Code: "not-checked", Severity: Note, DoctorOnly: true,
		Cause: "Something could not be examined.",
		Why:   "A problem there would not be found.",
		Fix:   "Run `cpvip doctor` as root, on the host."})
	DaemonNotRunning = aboutDaemon.define(Kind{Code: "daemon-not-running", Severity: Note, DoctorOnly: true,
		Cause: "Nothing listens on the control socket.",
		Why:   "This node cannot hold the VIP or balance connections until the daemon runs.",
		Fix:   "Start it with `systemctl enable --now cpvip`."})
	DaemonStuck = aboutDaemon.define(Kind{Code: "daemon-stuck", Severity: Failure, DoctorOnly: true,
		Cause: "The daemon does not answer, or fails its liveness check.",
		Why:   "It may not serve clients or take over the VIP.",
		Fix:   "Save its log, then restart it."})
	ConfigNotLoaded = aboutDaemon.define(Kind{Code: "config-not-loaded", Severity: Warning, DoctorOnly: true,
		Cause: "The config file differs from the config that the daemon is using.",
		Why:   "The change will take effect unexpectedly, at the next restart.",
		Fix:   "Run `cpvip reload`."})
	ReloadRefused = aboutDaemon.define(Kind{Code: "reload-refused", Severity: Warning,
		Cause: "The last reload was refused, and the previous config is still in use.",
		Why:   "A file with an error also keeps the daemon from starting again.",
		Fix:   "Correct the file and run `cpvip reload`, or restart the daemon if the changed key needs a restart."})
	HTTPUnavailable = aboutDaemon.define(Kind{Code: "http-unavailable", Severity: Warning,
		Cause: "Another program has the HTTP port, or `http.webConfigFile` cannot be used.",
		Why:   "Metrics, the status page, /livez and /readyz do not work on that address.",
		Fix:   "Free the port, or correct `http.listen` or `http.webConfigFile`."})
	SocketUnavailable = aboutDaemon.define(Kind{Code: "socket-unavailable", Severity: Warning,
		Cause: "The control socket cannot be created.",
		Why:   "Commands cannot reach the daemon. Only `--server` and SIGHUP work.",
		Fix:   "Remove what is at the socket's path, or give another `--socket`."})
	StateNotSaved = aboutDaemon.define(Kind{Code: "state-not-saved", Severity: Warning,
		Cause: "The state directory is read-only, full, not responding, or used by another daemon.",
		Why:   "Drains, events and missing members are lost if all nodes restart at the same time, and a followed list at every restart.",
		Fix:   "Make the state directory writable, or give another `--state-dir`."})
	StateUnreadable = aboutDaemon.define(Kind{Code: "state-unreadable", Severity: Warning,
		Cause: "A state file was damaged, from a newer release or for another `vip`, and was renamed.",
		Why:   "A drain that only this node knew about is lost.",
		Fix:   "Check the drains in `cpvip status`, then delete the renamed file."})
	NotifyFailed = aboutDaemon.define(Kind{Code: "notify-failed", Severity: Warning,
		Cause: "The `notify` command cannot be run, or its last run failed or timed out.",
		Why:   "Whatever it should do when the VIP moves has not been done.",
		Fix:   "Correct the command; the daemon's log has its output."})
	WeakSecret = aboutDaemon.define(Kind{Code: "weak-secret", Severity: Warning,
		Cause: "The secret is a placeholder or an example.",
		Why:   "Anyone who guesses it can join the cluster and drain it.",
		Fix:   "Replace it on every node with a random one, such as `cpvip init` prints; docs/operations.md#change-the-secret has the steps."})
	TooManyVIPs = aboutDaemon.define(Kind{Code: "too-many-vips", Severity: Warning,
		Cause: "The config has more than four IPv4 VIPs.",
		Why:   "The ARP budget announces four at once, so after a failover the others answer a second or more later.",
		Fix:   "Serve more ports on fewer VIPs, or give the rest to a second cpvip with its own gossipPort."})
	SecretReadable = aboutDaemon.define(Kind{Code: "secret-readable", Severity: Warning, DoctorOnly: true,
		Cause: "Every user can read the secret, a router's password, or a health check's key or token.",
		Why:   "Any user of this host can use it to act as cpvip: the secret towards the other nodes, a password towards the router, and a key or token towards the backends.",
		Fix:   "Make the file readable only by its owner."})
	FileNotRoots = aboutDaemon.define(Kind{Code: "file-not-roots", Severity: Failure, DoctorOnly: true,
		Cause: "A private file belongs to a user other than root.",
		Why:   "The systemd unit and the static pod cannot read other users' files, so they cannot start.",
		Fix:   "Make root the owner of the file."})
	FileUnusable = aboutDaemon.define(Kind{Code: "file-unusable", Severity: Warning,
		Cause: "`http.webConfigFile`, or a file that it names, can no longer be used.",
		Why:   "The HTTP port rejects its clients.",
		Fix:   "Correct or restore the file."})
	FileReplaced = aboutDaemon.define(Kind{Code: "file-replaced", Severity: Warning,
		Cause: "A file that is mounted by itself into the container was replaced on the host. Most static pods then [restart by themselves](operations.md#replace-a-file-that-the-static-pod-uses).",
		Why:   "The container keeps using the old file.",
		Fix:   "Restart the container, or keep the file in the config's folder."})
)

// The host.
var (
	MissingCapability = aboutHost.define(Kind{Code: "missing-capability", Severity: Failure, DoctorOnly: true,
		Cause: "The daemon would lack a Linux capability that it needs.",
		Why:   "The daemon exits at startup without it.",
		Fix:   "Run the daemon as root, or grant it that capability."})
	NoSteering = aboutHost.define(Kind{Code: "no-steering", Severity: Failure, DoctorOnly: true,
		Cause: "Neither BPF nor nftables steering can be set up.",
		Why:   "Without steering, connections to the VIP do not reach the balancer.",
		Fix:   "Use Linux 5.9 or later with CAP_BPF, or load nf_tables and nft_nat. If nothing else binds the service ports, you can set `steering: listen` instead."})
	NFTablesSteering = aboutHost.define(Kind{Code: "nftables-steering", Severity: Note, DoctorOnly: true,
		Cause: "Steering uses nftables, which redirects the VIP's ports to a private port.",
		Why:   "A firewall on this host sees that port instead of the service's port.",
		Fix:   "Open that port too, if this host has a firewall."})
	DirectFallback = aboutHost.define(Kind{Code: "direct-fallback", Severity: Warning,
		Cause: "A service has `forwarding: direct`, but a kernel, a switch or a firewall does not allow that for some clients.",
		Why:   "Those clients are relayed. Their connections end when the VIP moves, and the backend does not see their address.",
		Fix:   "Let every node receive the service's port at its own address, and send from the VIP. Or remove `forwarding`."})
	ServerNotOnVIP = aboutHost.define(Kind{Code: "server-not-on-vip", Severity: Failure, DoctorOnly: true,
		Cause: "A service has `forwarding: local`, and this node's server listens only on another address than the VIP.",
		Why:   "Its health check passes, but clients are refused while this node holds the VIP.",
		Fix:   "Make the server listen on all addresses, or remove `forwarding`."})
	PortInUse = aboutHost.define(Kind{Code: "port-in-use", Severity: Failure,
		Cause: "Another program has a port that cpvip or the apiserver needs. The daemon reports it for a port of a range, which an outgoing connection can also take.",
		Why:   "Two programs cannot bind the same port, so the second one fails.",
		Fix:   "Stop that program, or move it to another port. To keep outgoing connections off a range, add it to net.ipv4.ip_local_reserved_ports."})
	PortShadowed = aboutHost.define(Kind{Code: "port-shadowed", Severity: Warning, DoctorOnly: true,
		Cause: "A program that is not a backend listens on a steered port.",
		Why:   "Clients of the VIP reach cpvip instead of that program, and reach that program whenever the daemon is down.",
		Fix:   "Stop that program, or bind it to the node's own address."})
	PortCaptured = aboutHost.define(Kind{Code: "port-captured", Severity: Failure, DoctorOnly: true,
		Cause: "A NAT rule or an IPVS virtual server takes a port of the VIP.",
		Why:   "Destination NAT happens before cpvip sees a connection, so these clients bypass balancing and health checks.",
		Fix:   "Remove the rule, or the NodePort or hostPort that created it, or give the service another port."})
	RivalRunning = aboutHost.define(Kind{Code: "rival-running", Severity: Warning, DoctorOnly: true,
		Cause: "keepalived or kube-vip runs on this node.",
		Why:   "cpvip never takes an address that another program has, and releases the VIP if that program claims it.",
		Fix:   "Stop it, if it manages the same address."})
	KubeletNodeIP = aboutHost.define(Kind{Code: "kubelet-node-ip", Severity: Warning, DoctorOnly: true,
		Cause: "The kubelet runs without `--node-ip`, or with the VIP as its value.",
		Why:   "A kubelet that picks the node's address by itself can pick the VIP, which later moves to another node.",
		Fix:   "Start the kubelet with `--node-ip` set to the node's own address."})
	LowDescriptorLimit = aboutHost.define(Kind{Code: "low-descriptor-limit", Severity: Warning, DoctorOnly: true,
		Cause: "The limit on open files is under 8,192.",
		Why:   "Each connection takes two file descriptors, and clients over the limit are refused.",
		Fix:   "Raise the hard limit with LimitNOFILE=1048576 in the unit (for a pod, in containerd's unit), or with `ulimit -Hn`."})
	ConnectionLimit = aboutHost.define(Kind{Code: "connection-limit", Severity: Warning,
		Cause: "Clients were refused at a connection limit in the last minute.",
		Why:   "The clients that were refused saw an outage.",
		Fix:   "Raise `maxConnections`, or the file descriptor limit (LimitNOFILE)."})
	SourcePortsExhausted = aboutHost.define(Kind{Code: "source-ports-exhausted", Severity: Warning,
		Cause: "No local port was free for a connection to a backend in the last minute.",
		Why:   "This host cannot open more connections to that backend.",
		Fix:   "Widen net.ipv4.ip_local_port_range, or add backends."})
)

// The VIP.
var (
	NoInterface = aboutVIP.define(Kind{Code: "no-interface", Severity: Failure,
		Cause: "No interface can carry the VIP.",
		Why:   "cpvip cannot tell which interface the VIP belongs on, so this node cannot hold it.",
		Fix:   "Correct `vip`, or set `interface`."})
	AmbiguousInterface = aboutVIP.define(Kind{Code: "ambiguous-interface", Severity: Failure,
		Cause: "Several interfaces could carry the VIP.",
		Why:   "cpvip does not guess which interface to use, so this node cannot hold the VIP.",
		Fix:   "Set `interface`."})
	LinkDown = aboutVIP.define(Kind{Code: "link-down", Severity: Failure,
		Cause: "The VIP's interface is down or has no carrier.",
		Why:   "This node cannot hold the VIP.",
		Fix:   "Bring the interface up, and check its cable and switch port."})
	AddressInUse = aboutVIP.define(Kind{Code: "address-in-use", Severity: Failure,
		Cause: "A machine or program that is not a member has the VIP.",
		Why:   "No node takes the VIP while something else answers for it.",
		Fix:   "Stop the program that has the address (such as keepalived or kube-vip), or choose another VIP."})
	ProbesDropped = aboutVIP.define(Kind{Code: "probes-dropped", Severity: Failure,
		Cause: "With `conflictCheck: neighbor`: the network drops ARP probes.",
		Why:   "A node cannot tell a stalled holder from a dead one, so two nodes could hold the VIP.",
		Fix:   "Let the network pass ARP from 0.0.0.0 (allow-zeros), or remove `conflictCheck: neighbor` on every node."})
	ProxyARP = aboutVIP.define(Kind{Code: "proxy-arp", Severity: Failure,
		Cause: "With `conflictCheck: neighbor`: the network [answers ARP for the holder](network-internals.md#networks-that-answer-or-drop-probes).",
		Why:   "The network would also answer for a dead holder, so no node would take over.",
		Fix:   "Remove `conflictCheck: neighbor` on every node."})
	HolderFault = aboutVIP.define(Kind{Code: "holder-fault", Severity: Failure,
		Cause: "This node fails to add or announce the VIP, or to start gossip.",
		Why:   "Clients may not reach the VIP through this node.",
		Fix:   "Check this node's interface, sysctls and packet filters."})
	NoHolder = aboutVIP.define(Kind{Code: "no-holder", Severity: Failure, DoctorOnly: true,
		Cause: "The daemon runs, and no node holds the VIP.",
		Why:   "No client can reach the endpoint.",
		Fix:   "Fix the other findings, and check `cpvip status`."})
	VIPUnreachable = aboutVIP.define(Kind{Code: "vip-unreachable", Severity: Failure,
		Cause: "A node holds the VIP, and another node cannot connect to it.",
		Why:   "Clients may not be able to connect to the VIP either.",
		Fix:   "Open the port in the holder's firewall, and allow the VIP in the port security of the switch or cloud (OpenStack: allowed address pairs)."})
	ServiceUnreachable = aboutVIP.define(Kind{Code: "service-unreachable", Severity: Failure,
		Cause: "New connections to a service do not reach the holder.",
		Why:   "New clients of that service cannot connect.",
		Fix:   "Open the service's port in the holder's firewall."})
	ReplyRoute = aboutVIP.define(Kind{Code: "reply-route", Severity: Warning,
		Cause: "A routing rule, rp_filter or arp_ignore keeps some clients of the VIP from being served. The message has the line to add.",
		Why:   "Some clients' packets are dropped, or their replies are lost, although the nodes reach each other.",
		Fix:   "Route the VIP's replies through the VIP's interface."})
	WakeFailed = aboutVIP.define(Kind{Code: "wake-failed", Severity: Warning,
		Cause: "In the last 15 minutes, this node could not send its wake-up packets to some clients of the previous holder.",
		Why:   "Idle clients of the previous holder wait for their own timeouts before they reconnect.",
		Fix:   "Check this node's routes to the clients, and any egress filter on its interfaces."})
)

// The other nodes.
var (
	CannotServe = aboutMembers.define(Kind{Code: "cannot-serve", Severity: Warning,
		Cause: "A standby lacks a backend that the holder has, or could not be reached when it held the VIP.",
		Why:   "Clients would not be served if that node took over the VIP.",
		Fix:   "Run `cpvip doctor` on that node."})
	MemberMissing = aboutMembers.define(Kind{Code: "member-missing", Severity: Warning,
		Cause: "A peer, or a member that did not leave on purpose, does not answer gossip.",
		Why:   "That node cannot take over the VIP.",
		Fix:   "Start cpvip on that node, or remove it from `peers`."})
	GossipBlocked = aboutMembers.define(Kind{Code: "gossip-blocked", Severity: Failure,
		Cause: "The gossip port is closed for TCP or UDP, in one direction or both.",
		Why:   "Nodes that cannot reach each other fail over slowly, and do not share drains.",
		Fix:   "Open the gossip port between the nodes, for TCP and UDP."})
	WrongSecret = aboutMembers.define(Kind{Code: "wrong-secret", Severity: Failure,
		Cause: "A peer has a different secret.",
		Why:   "The two nodes ignore each other.",
		Fix:   "Give every node the same secret."})
	NameClash = aboutMembers.define(Kind{Code: "name-clash", Severity: Failure,
		Cause: "Two nodes have the same name.",
		Why:   "Both are members, but `cpvip status` and `cpvip handover` cannot tell them apart by name.",
		Fix:   "Give each node its own host name, or its own `--node-name`."})
	ConfigDiffers = aboutMembers.define(Kind{Code: "config-differs", Severity: Warning,
		Cause: "A member uses a different config. A node's own keys (`interface`, `steering`, `http`, `log` and the secrets) do not count.",
		Why:   "Clients are served differently when the VIP moves.",
		Fix:   "Copy the same file to every node, and run `cpvip reload` on each."})
)

// Backends and health checks.
var (
	NoBackendYet = aboutBackends.define(Kind{Code: "no-backend-yet", Severity: Note, DoctorOnly: true,
		Cause: "There is no apiserver and no cluster CA, as before `kubeadm init`.",
		Why:   "This is expected before the cluster is created. At any later time it is an outage.",
		Fix:   "Start the apiservers. Clients are forwarded as soon as one listens."})
	BackendDown = aboutBackends.define(Kind{Code: "backend-down", Severity: Warning, DoctorOnly: true,
		Cause: "Some backends of a service are not serving.",
		Why:   "A backend that is down gets no clients while another one serves.",
		Fix:   "Start the backend, or remove it from `backends`."})
	NoBackend = aboutBackends.define(Kind{Code: "no-backend", Severity: Failure, DoctorOnly: true,
		Cause: "No backend of a service is serving.",
		Why:   "The service's clients get errors or no answer.",
		Fix:   "Start the backends, or correct their addresses and ports."})
	BackendDropsClients = aboutBackends.define(Kind{Code: "backend-drops-clients", Severity: Warning,
		Cause: "A backend passes its health check, but closed its latest clients' connections without an answer.",
		Why:   "Some new clients fail there, although the health check passes.",
		Fix:   "Start the server behind that port, and give the service an http, https or tls check."})
	BackendUnresolved = aboutBackends.define(Kind{Code: "backend-unresolved", Severity: Warning,
		Cause: "A backend's name does not resolve.",
		Why:   "The backend keeps its last known addresses. If it has none, it gets no clients until the name resolves.",
		Fix:   "Add the name to DNS or /etc/hosts, or list the backend by its address."})
	FollowFailed = aboutBackends.define(Kind{Code: "follow-failed", Severity: Warning,
		Cause: "No node that a service follows gives a usable list of backends.",
		Why:   "The service keeps its last good list, and misses new backends and drains.",
		Fix:   "Let this host reach the HTTP port of the control-plane nodes, or list a current one under `follow`."})
	BackendLoops = aboutBackends.define(Kind{Code: "backend-loops", Severity: Failure,
		Cause: "A backend is a VIP, or the service's own listener.",
		Why:   "Its clients would be sent back to cpvip in a loop, so it is not used.",
		Fix:   "List the real server instead, or narrow the service's `address`."})
	TooManyBackends = aboutBackends.define(Kind{Code: "too-many-backends", Severity: Warning,
		Cause: "A service's backends resolve to more than 1,024 addresses.",
		Why:   "The addresses over the limit get no clients.",
		Fix:   "List fewer backends, or split the service."})
	BackendIsProxy = aboutBackends.define(Kind{Code: "backend-is-proxy", Severity: Warning, DoctorOnly: true,
		Cause: "A backend is the old load balancer instead of the apiserver.",
		Why:   "Clients pass through two load balancers, and the service stops working when the old one is removed.",
		Fix:   "Set `backendPort: 6443` on the service, and remove the port from its backends."})
	PortMismatch = aboutBackends.define(Kind{Code: "port-mismatch", Severity: Warning, DoctorOnly: true,
		Cause: "One well-known port is forwarded to another, such as 22623 to 6443.",
		Why:   "Clients reach the wrong program, and see only EOF or a TLS handshake timeout.",
		Fix:   "Correct the backends' port."})
	JoinsReachNonMembers = aboutBackends.define(Kind{Code: "joins-reach-non-members", Severity: Warning, DoctorOnly: true,
		Cause: "A service sends RKE2's port 9345 to servers that have not joined yet. `cpvip validate` also warns about it.",
		Why:   "A server answers on that port before it is a member, so a joining server can be sent to itself and fail to join.",
		Fix:   "Give the service the same check as the API's service, plus `port: 6443`, as `cpvip init --preset rke2` prints it."})
	CheckWrongProtocol = aboutBackends.define(Kind{Code: "check-wrong-protocol", Severity: Failure,
		Cause: "TLS is sent to a plain-text port, or plain text to a TLS port.",
		Why:   "Clients or health checks fail, with errors such as 'first record does not look like a TLS handshake'.",
		Fix:   "Correct the backends' port, or `check.type`."})
	CheckUnauthorized = aboutBackends.define(Kind{Code: "check-unauthorized", Severity: Warning,
		Cause: "Health checks get 401 or 403, or are asked for a client certificate. See [how to give them credentials](operations.md#give-the-health-check-credentials).",
		Why:   "A backend that is starting, stopping or cut off from etcd still gets clients.",
		Fix:   "Give the check credentials with `check.certFile` and `check.keyFile`, or with `check.tokenFile`."})
	CheckFileUnusable = aboutBackends.define(Kind{Code: "check-file-unusable", Severity: Warning,
		Cause: "A health check's CA, certificate, key or token cannot be loaded.",
		Why:   "Health checks use the file's last good contents, or run without it.",
		Fix:   "Correct or restore the file."})
	CheckTokenWithheld = aboutBackends.define(Kind{Code: "check-token-withheld", Severity: Warning,
		Cause: "`tokenFile` is set on a check that is plain `http` or has no `caFile`, so the token is not sent.",
		Why:   "A backend that requires the token will not say whether it is ready.",
		Fix:   "Set `check.type` to https, and name the CA in `check.caFile`."})
	CheckImpossible = aboutBackends.define(Kind{Code: "check-impossible", Severity: Warning,
		Cause: "This host has no file descriptor or port left for a health check.",
		Why:   "Backends keep their last state, even if they fail.",
		Fix:   "Raise the file descriptor limit, or widen net.ipv4.ip_local_port_range."})
	NoCA = aboutBackends.define(Kind{Code: "no-ca", Severity: Warning,
		Cause: "`check.caFile` does not exist or cannot be used. This is normal before `kubeadm init`.",
		Why:   "A backend of another cluster would pass the health checks.",
		Fix:   "Name the cluster's CA in `check.caFile`, if it is somewhere else."})
)

// Certificates and the endpoint.
var (
	CertificateUntrusted = aboutCertificates.define(Kind{Code: "certificate-untrusted", Severity: Failure,
		Cause: "A certificate is from another CA or for another name, or a clock is wrong.",
		Why:   "Clients fail with 'x509: certificate signed by unknown authority'. Either something terminates TLS on the way, or this is another cluster.",
		Fix:   "Pass TCP through to the apiservers unchanged, or name the right CA in `check.caFile`."})
	CertificateExpired = aboutCertificates.define(Kind{Code: "certificate-expired", Severity: Failure,
		Cause: "A backend's certificate has expired.",
		Why:   "Clients fail with 'x509: certificate has expired'.",
		Fix:   "Renew it (kubeadm certs renew apiserver). An apiserver loads the new file by itself; other backends may need a restart."})
	CertificateExpiring = aboutCertificates.define(Kind{Code: "certificate-expiring", Severity: Warning,
		Cause: "A backend's certificate is in the last tenth of its life, and expires within 30 days.",
		Why:   "Once it expires, every client rejects it.",
		Fix:   "Renew it (kubeadm certs renew apiserver). An apiserver loads the new file by itself; other backends may need a restart."})
	CertificateLacksVIP = aboutCertificates.define(Kind{Code: "certificate-lacks-vip", Severity: Failure,
		Cause: "An apiserver's certificate has neither a VIP nor a name that resolves to one. See [how to add it](operations.md#add-a-name-to-the-apiservers-certificate).",
		Why:   "Clients that connect to that address fail with 'x509: certificate is valid for ..., not ...'.",
		Fix:   "Add the VIP to apiServer.certSANs (k3s and RKE2: tls-san), and issue the certificate again."})
	CertificateLacksName = aboutCertificates.define(Kind{Code: "certificate-lacks-name", Severity: Failure, DoctorOnly: true,
		Cause: "A certificate lacks the endpoint's name.",
		Why:   "Clients fail with 'x509: certificate is valid for ..., not ...'.",
		Fix:   "Add the name to apiServer.certSANs (k3s and RKE2: tls-san), and issue the certificate again."})
	CredentialExpiring = aboutCertificates.define(Kind{Code: "credential-expiring", Severity: Warning,
		Cause: "A CA, certificate or token that cpvip itself uses expires soon.",
		Why:   "Once it expires, the health checks or the HTTP port stop working.",
		Fix:   "Renew it, and replace the file."})
	CredentialExpired = aboutCertificates.define(Kind{Code: "credential-expired", Severity: Warning,
		Cause: "A CA, certificate or token that cpvip itself uses has expired.",
		Why:   "An unready backend is not noticed, or the HTTP port's clients reject its certificate.",
		Fix:   "Renew it, and replace the file."})
	EndpointNotVIP = aboutCertificates.define(Kind{Code: "endpoint-not-vip", Severity: Failure, DoctorOnly: true,
		Cause: "The endpoint does not resolve, or leads to an address other than the VIP.",
		Why:   "Its clients bypass cpvip, and lose the cluster when that one machine fails.",
		Fix:   "Point the name at the VIP only, in DNS and in /etc/hosts."})
	EndpointPortUnserved = aboutCertificates.define(Kind{Code: "endpoint-port-unserved", Severity: Failure, DoctorOnly: true,
		Cause: "No service has the endpoint's port.",
		Why:   "Its clients are refused, or reach only the holder's own server.",
		Fix:   "Add a service on that port, with `backendPort: 6443`."})
	EndpointBroken = aboutCertificates.define(Kind{Code: "endpoint-broken", Severity: Failure, DoctorOnly: true,
		Cause: "The VIP accepts connections, but TLS fails although backends are serving.",
		Why:   "Clients see EOF or a TLS handshake timeout.",
		Fix:   "Run `cpvip doctor` on the holder, and compare the nodes' MTUs."})
)
