package election

import (
	"fmt"
	"net/netip"

	"github.com/cpvip/cpvip/internal/events"
)

// Op is an operation that the machine asks its driver to perform.
type Op int

// The operations, to be done in the order given.
const (
	// Hold adds the addresses or renews their lease. Report to Machine.Held.
	Hold Op = iota
	// Release resets the local clients and removes the addresses. Report to Machine.Released.
	Release
	// Evict resets the clients that remain.
	Evict
	// Wake tells the last holder's clients that their connections are gone.
	Wake
	// Probe asks by ARP or NDP who has a VIP. Report a failure to Machine.SendFailed.
	Probe
	// Announce sends a gratuitous ARP request or a neighbor advertisement, and
	// AnnounceReply a gratuitous ARP reply. Report a failure to Machine.SendFailed.
	Announce
	AnnounceReply
	// Connect tries a VIP's gossip port, and ConnectAllPorts the ports of Paths as
	// well. With To, that address is tried in place of the VIP. Report to Machine.Connected.
	Connect
	ConnectAllPorts
	// Check is a VIP check: it connects to each of Paths as a client would. Report to Machine.Checked.
	Check
	// Retest tries the port of Service on the peer To. Report to Machine.Retested.
	Retest
	// CheckConnectivity connects to the peers and to recent clients' hosts. Report to Machine.ConnectivityChecked.
	CheckConnectivity
	// Ping connects to the gossip port of the member To, and PingAllPorts to a service's port as well.
	// PingClients connects to recent clients' hosts. Report each to Machine.Pinged.
	Ping
	PingAllPorts
	PingClients
	// ProbeHost asks for the member To by ARP or NDP, and ProbeClient for a recent client's
	// host or its router. Report to Machine.HostProbed on an answer, or after Wait.
	ProbeHost
	ProbeClient
	// HostDied says that the host of the member To has died.
	HostDied
	// Send sends Message to To, or to every peer if To is unset.
	Send
	// Log records Text as an event.
	Log
	// HandoverFailed says in Text why a handover left the VIP where it was.
	HandoverFailed
	// Route announces the VIPs with Preference. It adds or renews them if Present is set, and otherwise removes them.
	// It is only for a routed network, where Release leaves the addresses.
	Route
)

// Action is an Op with its arguments.
type Action struct {
	Op      Op
	VIP     int
	Service int
	Round   uint64
	// Paths are indexes into Services.Paths.
	Paths   []int
	To      netip.Addr
	Wait    Time
	Message *Message
	Text    string
	Topic   events.Topic

	Preference Preference
	Present    bool
}

// Next returns the oldest action not yet taken.
func (m *Machine) Next() (Action, bool) {
	if m.taken == len(m.actions) {
		m.actions, m.taken = m.actions[:0], 0
		return Action{}, false
	}
	m.taken++
	return m.actions[m.taken-1], true
}

func (m *Machine) do(action Action) { m.actions = append(m.actions, action) }

func (m *Machine) logf(format string, args ...any) {
	m.logAbout(events.Topic{}, format, args...)
}

// logAbout is for a change that other nodes log too.
func (m *Machine) logAbout(topic events.Topic, format string, args ...any) {
	m.do(Action{Op: Log, Text: fmt.Sprintf(format, args...), Topic: topic})
}

func (m *Machine) send(to netip.Addr, message Message) {
	m.seq++
	message.From, message.Name = m.view.Self, m.self.Name
	message.Boot, message.Seq, message.Term = m.config.Boot, m.seq, m.term
	message.VIPs = m.digest
	m.do(Action{Op: Send, To: to, Message: &message})
}

func (m *Machine) broadcast(message Message) { m.send(netip.Addr{}, message) }
