package election

import "slices"

// While the VIPs are changed node by node, the holder may lack some of a standby's.

// vettingProbes is how often each of those is probed before a handover, as in a burst.
const vettingProbes = 2

// vetting is a successor's check that the VIPs which the holder lacks are free. The
// holder serves meanwhile, so its clients do not wait for the probes.
type vetting struct {
	nonce    uint64
	vips     uint64
	probes   int
	probedAt Time
	inUse    bool
}

// noteUse takes any sign that a VIP is in use.
func (m *Machine) noteUse(vip int) {
	if v := &m.vetting; v.vips&(1<<vip) != 0 && !v.inUse && m.isStandby() && m.now-v.probedAt < offerTimeout && m.holderLacks(vip) {
		v.inUse = true
		m.logf("%s cannot take the VIP: something else has %s", m.self.Name, m.config.VIPs[vip])
	}
}

// holderLacks reports whether a VIP is silent only because the holder does not have it in its config.
func (m *Machine) holderLacks(vip int) bool {
	return m.view.node(m.lastHolder.address).Lacks&(1<<vip) != 0
}

// vet takes one step for each copy of an offer, and reports whether the VIPs are free.
func (m *Machine) vet(offer *Message, vips uint64) bool {
	v := &m.vetting
	if v.nonce != offer.Nonce {
		*v = vetting{nonce: offer.Nonce, vips: vips}
	}
	var lacks []int
	for vip := range m.config.VIPs {
		if vips&(1<<vip) != 0 {
			lacks = append(lacks, vip)
		}
	}
	switch {
	case len(lacks) == 0:
		return true
	case v.inUse || slices.ContainsFunc(lacks, func(vip int) bool { return m.nextSendTime(vip, burstLimit) > m.now }):
		return false
	case v.probes == vettingProbes:
		return m.now-v.probedAt >= m.timing.lastWait
	}
	for _, vip := range lacks {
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
