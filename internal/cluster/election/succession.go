package election

import "net/netip"

func (v View) node(address netip.Addr) Node {
	for _, node := range v.Nodes {
		if node.Address == address {
			return node
		}
	}
	return Node{}
}

// standing sorts nodes before their order does: the willing, the others,
// and last the one that has just lost the VIP.
func (m *Machine) standing(node Node) int {
	switch {
	case node.Address == m.leader.address:
		return 2
	case !willing(node):
		return 1
	default:
		return 0
	}
}

func (m *Machine) rerank() {
	m.rank, m.listed = 0, 0
	own, earlier := m.standing(m.self), true
	for _, node := range m.view.Nodes {
		if node.Address == m.view.Self {
			earlier = false
			continue
		}
		if other := m.standing(node); other < own || other == own && earlier {
			m.listed++
			if node.Alive && node.Eligible {
				m.rank++
			}
		}
	}
}

func anyNode(Node) bool      { return true }
func willing(node Node) bool { return !node.Drained && !node.Faulty }

// candidates lists, best first, the peers that could be handed the VIP.
func (m *Machine) candidates(wanted func(Node) bool) []Node {
	var found []Node
	for _, first := range [...]bool{true, false} {
		for _, node := range m.view.Nodes {
			if node.Address != m.view.Self && node.Alive && node.Eligible && willing(node) == first && wanted(node) {
				found = append(found, node)
			}
		}
	}
	return found[:min(len(found), offerCandidates)]
}
