package membership

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/internal/gossip"
)

// Service is a port, or a range of ports, that clients use on some of the VIPs.
type Service struct {
	Name                string
	VIPs                []netip.Addr
	FirstPort, LastPort uint16
	Local               bool
}

// Catalog numbers the services the same way on every node, whatever their order in its config.
type Catalog struct {
	gossip.ServiceList
	// Services has an entry for each of Names.
	Services []Service
}

// NewCatalog sorts the services by name, and computes their digest.
func NewCatalog(services []Service, vips []netip.Addr) Catalog {
	c := Catalog{Services: slices.SortedFunc(slices.Values(services), func(a, b Service) int { return cmp.Compare(a.Name, b.Name) })}
	digest := fnv.New64a()
	for _, service := range c.Services {
		c.Names = append(c.Names, service.Name)
		for vip, address := range vips {
			if slices.Contains(service.VIPs, address) {
				_, _ = fmt.Fprintln(digest, service.Name, vip, address, service.FirstPort, service.LastPort)
			}
		}
		if service.Local {
			_, _ = fmt.Fprintln(digest, "local")
		}
	}
	if len(services) > 0 {
		c.Digest = digest.Sum64()
	}
	return c
}

// SharedBy reports whether a member has the same services, so that its sets can be read.
func (c Catalog) SharedBy(meta gossip.Meta) bool { return c.Digest != 0 && meta.Services == c.Digest }

// Unserved returns the services that a member cannot serve. For a member with
// different services, each set is either empty or full.
func (c Catalog) Unserved(meta gossip.Meta) (noBackend, unreachable gossip.ServiceSet) {
	if c.SharedBy(meta) {
		return meta.NoBackend, meta.Unreached
	}
	if !meta.Serving {
		noBackend = c.All()
	}
	if !meta.Unreached.IsZero() {
		unreachable = c.All()
	}
	return noBackend, unreachable
}

// Backends says which services have a serving backend, as seen from this node.
type Backends struct {
	// ByName leaves out a service whose state is unknown. If it is nil, All applies to every service.
	ByName map[string]bool
	All    bool
}

// Equal reports whether both say the same.
func (b Backends) Equal(other Backends) bool {
	return b.All == other.All && maps.Equal(b.ByName, other.ByName) && (b.ByName == nil) == (other.ByName == nil)
}

// PublishBackends tells the other members which services have no backend here.
// It returns those services, and the ones whose state is unknown.
func (m *Membership) PublishBackends(c Catalog, backends Backends) (noBackend, unknown gossip.ServiceSet) {
	if backends.ByName != nil {
		for i, name := range c.Names {
			if serving, known := backends.ByName[name]; !known {
				unknown.Add(i)
			} else if !serving {
				noBackend.Add(i)
			}
		}
	} else if !backends.All {
		noBackend = c.All()
	}
	m.Publish(func(meta *gossip.Meta) {
		meta.Services, meta.NoBackend, meta.Serving = c.Digest, noBackend, noBackend != c.All()
	})
	return noBackend, unknown
}
