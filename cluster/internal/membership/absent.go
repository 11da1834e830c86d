package membership

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/cpvip/cpvip/internal/events"
	"github.com/cpvip/cpvip/internal/gossip"
)

// DefaultForgetAfter is for Settings that leave ForgetAfter at zero.
const DefaultForgetAfter = 24 * time.Hour

// review makes the table's missing members those of the roster, and returns the nodes that no longer count as missing.
func (t *memberTable) review(now time.Time, forgetAfter time.Duration) (gone []gossip.MemberRecord, changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.followClock(now)
	var alive, missing []gossip.MemberRecord
	for _, record := range t.roster.records() {
		host := record.Host
		switch listed := t.isListed(host); {
		case t.isAlive(host):
			t.roster.see(host, now, stampInterval)
			t.wasListed[host], alive = listed, append(alive, record)
		case listed:
			t.wasListed[host] = true
		case t.wasListed[host] && !slices.ContainsFunc(t.peers, func(p peer) bool { return len(p.addresses) == 0 }):
			// Taking it out of the peers says that it is gone.
			t.roster.depart(host, gossip.Forgotten, now)
			delete(t.wasListed, host)
		case isExpected(record, now, forgetAfter):
			missing = append(missing, record)
		}
	}
	t.roster.replaceMissing(alive, missing, now)
	t.roster.prune(now, forgetAfter)
	maps.DeleteFunc(t.wasListed, func(host netip.Addr, listed bool) bool { return !listed || !t.roster[host].Valid() })

	for host, member := range t.known {
		if record := t.roster[host]; !member.Alive && !t.isListed(host) && !isExpected(record, now, forgetAfter) {
			delete(t.known, host)
			if changed = true; record.Valid() && record.Departure != gossip.Left {
				gone = append(gone, record)
			}
		}
	}
	for host, record := range t.roster {
		if member := t.known[host]; member.Meta.Name == "" && record.Name != "" && host != t.self && isExpected(record, now, forgetAfter) {
			member.Address, member.Meta = host, gossip.Meta{Name: record.Name, Release: record.Release}
			t.known[host], changed = member, true
		}
	}
	return gone, changed
}

// followClock moves the roster's times along when this host's clock is set. It needs mu.
func (t *memberTable) followClock(now time.Time) {
	// Round strips the monotonic reading, which a step does not change.
	if step := now.Round(0).Sub(t.clockRead.Round(0)) - now.Sub(t.clockRead); !t.clockRead.IsZero() && step.Abs() >= clockTolerance {
		for _, record := range shifted(t.roster.records(), step, now) {
			t.roster[record.Host] = record
		}
	}
	t.clockRead = now
}

func (m *Membership) reviewAbsent() {
	forgetAfter := cmp.Or(m.settings.Load().ForgetAfter, DefaultForgetAfter)
	gone, changed := m.review(time.Now(), forgetAfter)
	for _, record := range gone {
		why := fmt.Sprintf("it has been missing for %v", forgetAfter)
		if record.Departure == gossip.Replaced {
			why = record.ReplacedBy + " has replaced it"
		} else if record.Departure != "" {
			why = "it is gone for good"
		}
		m.options.Logger.Info(fmt.Sprintf("forgot %s (%s): %s", record.Name, record.Host, why), events.Member(record.Name, events.Forgotten).Field())
	}
	if changed {
		m.changed()
	}
}

// Former returns the nodes that were members, and are not expected back.
func (t *memberTable) Former() (former []Member) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, record := range t.roster.records() {
		if _, known := t.known[record.Host]; !known && record.Host != t.self && !t.isListed(record.Host) {
			former = append(former, Member{Address: record.Host, Meta: gossip.Meta{Name: record.Name, Release: record.Release}, Lapsed: t.hasLapsed(record.Host)})
		}
	}
	return former
}

func (t *memberTable) hasLapsed(host netip.Addr) bool {
	record := t.roster[host]
	return record.Departure == gossip.Forgotten || time.Since(lastSign(record)) > backendMemory
}

// NoteServing records that backends on these nodes pass their checks, although the nodes are not alive.
func (t *memberTable) NoteServing(hosts []netip.Addr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, host := range hosts {
		if record, known := t.roster[host]; known && time.Since(lastSign(record)) >= stampInterval {
			record.Served = time.Now().UnixMilli()
			t.roster[host] = record
		}
	}
}

// Forget says that a node which is not alive is gone for good, and tells the members that are.
func (m *Membership) Forget(ctx context.Context, host netip.Addr) {
	m.mu.Lock()
	m.roster.depart(host, gossip.Forgotten, time.Now())
	m.mu.Unlock()
	m.reviewAbsent()
	m.changed()
	m.tellOthers(ctx, gossip.Message{})
}

// Roster returns the records that this node shares with the others.
func (t *memberTable) Roster() []gossip.MemberRecord {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.followClock(time.Now())
	return t.roster.records()
}

// mergeRoster takes records that were sent when the sender's clock read sent.
func (m *Membership) mergeRoster(records []gossip.MemberRecord, sent time.Time) {
	if len(records) == 0 {
		return
	}
	m.mu.Lock()
	now := time.Now()
	m.followClock(now)
	changed := m.roster.merge(shifted(records, now.Sub(sent), now))
	m.roster.prune(now, cmp.Or(m.settings.Load().ForgetAfter, DefaultForgetAfter))
	m.mu.Unlock()
	if changed {
		m.reviewAbsent()
		m.changed()
	}
}

// noteLeaving takes a member's word that it stops on purpose. A replay names an earlier boot.
func (m *Membership) noteLeaving(host netip.Addr, boot uint64) {
	m.mu.Lock()
	if m.known[host].Meta.Boot == boot && m.roster[host].Departure == "" {
		m.roster.depart(host, gossip.Left, time.Now())
	}
	m.mu.Unlock()
	m.Refresh()
}
