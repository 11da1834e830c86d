package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cpvip/cpvip/internal/config"
)

// Health is the state of the whole cluster.
type Health string

// The values of Health.
const (
	Healthy Health = "healthy"
	// Degraded means that there are Faults, and no outage is known.
	Degraded Health = "degraded"
	// Down means that there are Outages.
	Down Health = "down"
)

// Health sums up Outages and Faults.
func (s Status) Health() Health {
	switch {
	case len(s.Outages()) > 0:
		return Down
	case len(s.Faults()) > 0:
		return Degraded
	default:
		return Healthy
	}
}

// Outages lists why clients cannot be served: nobody holds the VIP, or a service
// cannot be reached through it or has no serving backend. It is empty while the endpoint works.
func (s Status) Outages() []string {
	outages := s.VIPOutages()
	for _, service := range s.Services {
		if service.Reachable != nil && !*service.Reachable {
			outages = append(outages, fmt.Sprintf("service %s cannot be reached through the VIP on port %s", service.Name, service.Port))
		}
		if lacks := s.holderLacksBackend(service); lacks && service.Forwarding == config.ForwardLocal {
			outages = append(outages, fmt.Sprintf("service %s has no serving backend on the holder", service.Name))
		} else if lacks {
			outages = append(outages, fmt.Sprintf("service %s has no serving backend", service.Name))
		}
	}
	return outages
}

// holderLacksBackend prefers the holder's own report to a standby's checks, which affect no client.
func (s Status) holderLacksBackend(service Service) bool {
	i := slices.IndexFunc(s.Members, func(m Member) bool { return m.Name == s.Holder && m.State == MemberAlive })
	if i < 0 || s.HolderSilent {
		return service.Serving() == 0
	}
	reported := slices.Contains(s.Members[i].NoBackend, service.Name)
	if s.ServicesSeenBy == s.Holder {
		return service.Serving() == 0 || reported && service.Forwarding == config.ForwardLocal
	}
	return reported
}

// VIPOutages says why the VIP is not held. It is empty if it is, or if there is none.
func (s Status) VIPOutages() []string {
	vips := strings.Join(s.VIP, ", ")
	switch {
	case s.Role == RoleNone || s.Holder != "":
		return s.routingOutages()
	case s.Role == RoleBlocked:
		return []string{"something that is not a member has " + vips}
	default:
		return []string{"nobody holds " + vips}
	}
}

// UnheldVIPs says which of this node's VIPs the holder does not have in its config, as while they are being changed.
func (s Status) UnheldVIPs() []string {
	for _, m := range s.Members {
		if m.Name == s.Holder && len(m.LacksVIP) > 0 {
			return []string{fmt.Sprintf("nobody holds %s, since the holder, %s, does not have it in its config", strings.Join(m.LacksVIP, ", "), m.Name)}
		}
	}
	return nil
}

// Faults lists everything that keeps the cluster from being healthy: the outages, what
// has not been seen to work, each member that is missing or lacks a backend,
// and each backend that is neither serving nor drained.
func (s Status) Faults() []string {
	faults := slices.Concat(s.Outages(), s.UnheldVIPs(), s.routingFaults())
	if s.HolderSilent {
		faults = append(faults, fmt.Sprintf("the holder, %s, is not heard", s.Holder))
	}
	for _, m := range s.Members {
		if m.State != MemberAlive {
			faults = append(faults, fmt.Sprintf("member %s is %s", cmp.Or(m.Name, m.Address), m.State))
		}
		if len(m.LacksVIP) > 0 && m.Name != s.Holder || len(m.LacksVIP) == 0 && m.ExtraVIP {
			faults = append(faults, fmt.Sprintf("member %s has other VIPs in its config than this node", m.Name))
		}
	}
	for _, service := range s.Services {
		if following := service.Following; following != nil && (following.Failing || following.Node == "") {
			faults = append(faults, fmt.Sprintf("service %s has no current list of backends from the nodes that it follows", service.Name))
		}
		if service.Unconfirmed {
			faults = append(faults, fmt.Sprintf("no other node has reached service %s through the VIP yet", service.Name))
		}
		for _, m := range s.Members {
			// With local forwarding that is its own backend, which is listed next.
			if m.State == MemberAlive && slices.Contains(m.NoBackend, service.Name) && m.Name != s.Holder && service.Serving() > 0 && service.Forwarding != config.ForwardLocal {
				faults = append(faults, fmt.Sprintf("member %s reaches no serving backend of %s", m.Name, service.Name))
			}
		}
		for _, b := range service.Backends {
			if b.State.Serving() || b.State == BackendDrained {
				continue
			}
			fault := fmt.Sprintf("backend %s of %s is %s", b.Address, service.Name, b.State)
			if b.Reason != "" {
				fault += ": " + b.Reason
			}
			faults = append(faults, fault)
		}
	}
	return faults
}

// Serving counts the backends that are ready or unverified.
func (s Service) Serving() int {
	count := 0
	for _, b := range s.Backends {
		if b.State.Serving() {
			count++
		}
	}
	return count
}
