package metrics

import (
	"runtime"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// NewCollector returns a collector that calls snapshot once for each scrape.
// Scrapes may overlap, so snapshot must be safe for concurrent use.
func NewCollector(snapshot func() Snapshot) prometheus.Collector {
	return collector{snapshot}
}

type collector struct{ snapshot func() Snapshot }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, f := range families {
		out <- f.desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s, to := c.snapshot(), scrape(out)
	to.node(s)
	to.cluster(s)
	to.routing(s)
	for _, service := range s.Services {
		to.service(service)
	}
}

// scrape receives the series of one collection.
type scrape chan<- prometheus.Metric

func (to scrape) add(f family, value float64, labels ...string) {
	// One invalid byte in a label would otherwise fail the whole scrape.
	for i, label := range labels {
		labels[i] = strings.ToValidUTF8(label, "\uFFFD")
	}
	to <- prometheus.MustNewConstMetric(f.desc, f.kind, value, labels...)
}

func (to scrape) node(s Snapshot) {
	to.add(buildInfo, 1, s.Version, runtime.Version())
	to.add(spliced, float64(s.SplicedBytes))
	to.add(logDropped, float64(s.LogLinesDropped))
	to.add(configOK, oneIf(!s.ReloadRefused))
	if s.Health != "" {
		for _, state := range [...]string{"healthy", "degraded", "down"} {
			to.add(health, oneIf(s.Health == state), state)
		}
	}
	if s.ConfigHash != "" {
		to.add(configInfo, 1, s.ConfigHash)
	}
	if !s.ConfigLoaded.IsZero() {
		to.add(configTime, float64(s.ConfigLoaded.Unix()))
	}
	for code, count := range s.Warnings {
		to.add(warnings, float64(count), code)
	}
}

func (to scrape) cluster(s Snapshot) {
	for _, vip := range s.VIPs {
		to.add(vipInfo, 1, vip, s.Steering)
	}
	to.add(vipHolder, oneIf(s.Holding))
	to.add(vipTransitions, float64(s.Transitions))
	to.add(vipWoken, float64(s.ClientsWoken))
	to.add(members, float64(s.MembersAlive), "alive")
	to.add(members, float64(s.MembersMissing), "missing")
	for reason, count := range s.GossipDropped {
		to.add(dropped, float64(count), "gossip", reason)
	}
	for reason, count := range s.NeighborDropped {
		to.add(dropped, float64(count), "neighbor", reason)
	}
}

func (to scrape) routing(s Snapshot) {
	if s.Route != "" {
		for _, state := range [...]string{"preferred", "backup", "none", "failing"} {
			to.add(routeState, oneIf(s.Route == state), state)
		}
	}
	if s.RouteInUse != nil {
		to.add(routeInUse, oneIf(*s.RouteInUse))
	}
	for _, session := range s.Sessions {
		to.add(sessionUp, oneIf(session.Established), session.Router)
		to.add(sessionDrops, float64(session.Drops), session.Router)
		to.add(sessionRoutes, float64(session.Announced), session.Router)
		if session.InUse != nil {
			to.add(sessionInUse, oneIf(*session.InUse), session.Router)
		}
		if session.BFDUp != nil {
			to.add(bfdUp, oneIf(*session.BFDUp), session.Router)
		}
	}
}

func (to scrape) service(s Service) {
	to.add(serviceConnections, float64(s.Connections), s.Name)
	if s.MaxConnections > 0 {
		to.add(serviceLimit, float64(s.MaxConnections), s.Name)
	}
	for reason, count := range s.Refused {
		to.add(serviceRefused, float64(count), s.Name, reason)
	}
	if s.ServedHere != nil {
		to.add(serviceServedHere, oneIf(*s.ServedHere), s.Name)
	}
	if s.Reachable != nil {
		to.add(serviceReachable, oneIf(*s.Reachable), s.Name)
	}
	var serving float64
	for _, b := range s.Backends {
		to.backend(s.Name, b)
		serving += oneIf(backendStates[b.State])
	}
	to.add(serviceServing, serving, s.Name)
}

func (to scrape) backend(service string, b Backend) {
	for state := range backendStates {
		to.add(backendState, oneIf(b.State == state), service, b.Address, state)
	}
	to.add(backendOpen, float64(b.Connections), service, b.Address)
	to.add(backendConnections, float64(b.ConnectionsTotal), service, b.Address)
	to.add(backendFailures, float64(b.ConnectFailures), service, b.Address)
	to.add(backendBytes, float64(b.BytesSent), service, b.Address, "sent")
	to.add(backendBytes, float64(b.BytesReceived), service, b.Address, "received")
	if b.Forwarding != "" {
		to.add(backendDirect, oneIf(b.Forwarding == "direct"), service, b.Address)
	}
	if !b.CertificateStart.IsZero() {
		to.add(backendStart, float64(b.CertificateStart.Unix()), service, b.Address)
	}
	if !b.CertificateExpiry.IsZero() {
		to.add(backendExpiry, float64(b.CertificateExpiry.Unix()), service, b.Address)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
