package election

import "slices"

// While the VIPs are changed node by node, the holder may lack some of a standby's.

// vettingProbes is how often each of those is probed before a handover, as in a burst.
const vettingProbes = 2

// vetting is a successor's check that the VIPs which the holder lacks are free. The
// holder serves meanwhile, so its clients do not wait for the probes.
type vetting struct {
	nonce uint64
	// vips are indexes into Config.VIPs.
	vips     []int
	probes   int
	probedAt Time
	inUse    bool
}

func (v *vetting) covers(vip int) bool { return slices.Contains(v.vips, vip) }

// noteUse takes any sign that a VIP is in use.
func (m *Machine) noteUse(vip int) {
	if v := &m.vetting; v.covers(vip) && !v.inUse && m.isStandby() {
		v.inUse = true
		m.logf("%s cannot take the VIP: something else has %s", m.self.Name, m.config.VIPs[vip])
	}
}

// holderLacksFirstVIP means that the first VIP is silent only because the holder does not have it in its config.
func (m *Machine) holderLacksFirstVIP() bool { return m.view.node(m.lastHolder.address).LacksFirstVIP }

// vet takes one step for each copy of an offer, and reports whether the VIPs are free.
func (m *Machine) vet(offer *Message) bool {
	v := &m.vetting
	if v.nonce != offer.Nonce {
		*v = vetting{nonce: offer.Nonce}
		for _, vip := range offer.Has.Lacks(m.config.VIPs) {
			v.vips = append(v.vips, slices.Index(m.config.VIPs, vip))
		}
	}
	switch {
	case len(v.vips) == 0:
		return true
	case v.inUse || slices.ContainsFunc(v.vips, func(vip int) bool { return m.nextSendTime(vip, burstLimit) > m.now }):
		return false
	case v.probes == vettingProbes:
		return m.now-v.probedAt >= m.timing.lastWait
	}
	for _, vip := range v.vips {
		if m.config.Ask != AskByTCP {
			m.transmit(Probe, vip)
		}
		if m.config.Ask != AskByNeighbor {
			m.do(Action{Op: ConnectAllPorts, VIP: vip, Paths: m.pathsToAsk(vip)})
		}
	}
	v.probes, v.probedAt = v.probes+1, m.now
	return false
}
