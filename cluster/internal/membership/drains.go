package membership

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/internal/drains"
	"github.com/cpvip/cpvip/internal/events"
	"github.com/cpvip/cpvip/internal/gossip"
)

// Drains returns the drain records, for reading. Change them with MergeDrains or SetDrained.
func (m *Membership) Drains() *drains.Book { return &m.drains }

// MergeDrains takes the records that are newer than those this node has.
func (m *Membership) MergeDrains(records []gossip.Drain) {
	for _, change := range m.drains.Merge(records) {
		topic := events.Drain(change.Host, change.Drained).Field()
		if change.Drained {
			m.options.Logger.Info(fmt.Sprintf("%s is drained", change.Host), topic)
		} else {
			m.options.Logger.Info(fmt.Sprintf("%s is back in service", change.Host), topic)
		}
		m.changed()
	}
}

// SetDrained marks hosts as drained or not, and tells the members that are alive.
func (m *Membership) SetDrained(ctx context.Context, hosts []netip.Addr, drained bool) error {
	m.MergeDrains(m.drains.Next(hosts, drained))
	if slices.ContainsFunc(hosts, func(host netip.Addr) bool { return m.drains.Has(host) != drained }) {
		return fmt.Errorf("%d hosts are drained, which is the limit: undrain some first", gossip.DrainLimit)
	}
	m.tellOthers(ctx, gossip.Message{})
	return nil
}
