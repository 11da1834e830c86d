package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/status"
)

// connectionsPerReply keeps a reply well within gossip's limits of size and time.
const connectionsPerReply = 1000

// connectionQuery asks a member for its connections, in the order of compareConnections.
type connectionQuery struct {
	Filter status.ConnectionFilter `json:"filter"`
	// Hosts are the addresses that Filter.Backend stands for.
	Hosts []netip.Addr `json:"hosts,omitempty"`
	// After is the last one of the reply before.
	After *status.Connection `json:"after,omitempty"`
}

type connectionPage struct {
	Connections []status.Connection `json:"connections"`
	More        bool                `json:"more,omitempty"`
}

// Connections lists those of every live member, oldest first.
func (d *daemon) Connections(ctx context.Context, filter status.ConnectionFilter) (all []status.Connection, notes []string, err error) {
	query, err := d.newConnectionQuery(ctx, filter)
	if err != nil {
		return nil, nil, err
	}
	all = d.describeConnections(append(d.balancer.Connections(query.matches), d.forwarder.Connections(query.matches)...))
	seen, members := d.snapshot(), d.otherMembers()
	if holder := seen.Holder; holder.Address.IsValid() && !seen.Holding && !holder.Alive {
		members = append(members, holder)
	}
	for _, member := range members {
		theirs, err := d.askConnections(ctx, member, query)
		switch {
		case err == nil:
			all = append(all, theirs...)
		case member.Address == seen.Holder.Address:
			return nil, nil, fmt.Errorf("the holder, %s, has the connections, and cannot list them: %w", member.Name, err)
		default:
			notes = append(notes, fmt.Sprintf("any connections on %s are left out: %v", member.Name, err))
		}
	}
	slices.SortFunc(all, func(a, b status.Connection) int { return cmp.Or(a.Since.Compare(b.Since), compareConnections(a, b)) })
	return all, notes, nil
}

// newConnectionQuery refuses a name that nothing has, since an empty list would look like an answer.
func (d *daemon) newConnectionQuery(ctx context.Context, filter status.ConnectionFilter) (connectionQuery, error) {
	query, services := connectionQuery{Filter: filter}, d.config.Load().Services
	if filter.Service != "" && !slices.ContainsFunc(services, func(s config.Service) bool { return s.Name == filter.Service }) {
		var names []string
		for _, service := range services {
			names = append(names, service.Name)
		}
		return query, fmt.Errorf("no service is named %q: the config has %s", filter.Service, strings.Join(names, ", "))
	}
	if filter.Backend == "" {
		return query, nil
	}
	// A backend that was removed can still have connections.
	if address, err := netip.ParseAddr(filter.Backend); err == nil {
		query.Hosts = d.services.Expand([]netip.Addr{address})
		return query, nil
	}
	target, err := d.lookUpHost(ctx, filter.Backend)
	query.Hosts = d.services.Expand(target.addresses)
	return query, err
}

func (d *daemon) askConnections(ctx context.Context, member cluster.Member, query connectionQuery) (all []status.Connection, err error) {
	for {
		reply, err := d.ask(ctx, member.Address, peerRequest{List: &query})
		switch page := reply.List; {
		case err != nil:
			return nil, err
		case page == nil:
			return nil, errors.New("its cpvip is too old: upgrade it")
		case !page.More || len(page.Connections) == 0:
			return append(all, page.Connections...), nil
		default:
			all = append(all, page.Connections...)
			query.After = &all[len(all)-1]
		}
	}
}

// connectionPage describes only the connections that it returns, since that holds up the relay.
func (d *daemon) connectionPage(query connectionQuery) *connectionPage {
	flows := slices.DeleteFunc(d.balancer.Flows(), func(flow balancer.Flow) bool { return !query.matches(flow) })
	forwarded := d.forwarder.Connections(query.matches)
	for _, c := range forwarded {
		flows = append(flows, c.Flow)
	}
	page, wanted := &connectionPage{More: len(flows) > connectionsPerReply}, query.matches
	if page.More {
		slices.SortFunc(flows, compareFlows)
		wanted = func(flow balancer.Flow) bool {
			return query.matches(flow) && compareFlows(flow, flows[connectionsPerReply]) < 0
		}
	}
	forwarded = slices.DeleteFunc(forwarded, func(c balancer.Connection) bool { return !wanted(c.Flow) })
	page.Connections = d.describeConnections(append(d.balancer.Connections(wanted), forwarded...))
	slices.SortFunc(page.Connections, compareConnections)
	return page
}

func (d *daemon) describeConnections(open []balancer.Connection) (listed []status.Connection) {
	now := time.Now().UTC()
	for _, c := range open {
		listed = append(listed, status.Connection{
			Client: c.Client, Service: c.Service, Backend: c.Backend, Source: c.Source, Since: now.Add(-c.Age).Truncate(time.Millisecond),
			BytesSent: c.BytesSent, BytesReceived: c.BytesReceived, Destination: c.Destination, Node: d.NodeName,
		})
	}
	return listed
}

func (q connectionQuery) matches(flow balancer.Flow) bool {
	f := q.Filter
	return (!f.Client.IsValid() || f.Client.Contains(flow.Client.Addr().WithZone(""))) && (f.ClientPort == 0 || f.ClientPort == flow.Client.Port()) &&
		(f.Service == "" || f.Service == flow.Service) &&
		(f.Backend == "" || slices.Contains(q.Hosts, flow.Backend.Addr())) && (f.BackendPort == 0 || f.BackendPort == flow.Backend.Port()) &&
		(q.After == nil || compareFlows(flow, endsOf(*q.After)) > 0)
}

func endsOf(c status.Connection) balancer.Flow {
	return balancer.Flow{Client: c.Client, Destination: c.Destination}
}

func compareConnections(a, b status.Connection) int { return compareFlows(endsOf(a), endsOf(b)) }

func compareFlows(a, b balancer.Flow) int {
	return cmp.Or(a.Client.Compare(b.Client), a.Destination.Compare(b.Destination))
}
