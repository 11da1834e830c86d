package e2e

import (
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// nameServer gives one answer, whatever name it is asked for.
type nameServer struct{ answer atomic.Pointer[nameAnswer] }

type nameAnswer struct {
	code      dnsmessage.RCode
	addresses []netip.Addr
}

func (s *nameServer) say(code dnsmessage.RCode, addresses ...netip.Addr) {
	s.answer.Store(&nameAnswer{code, addresses})
}

func startNameServer(host *lab.Host) *nameServer {
	s, socket := &nameServer{}, host.ListenPacket("udp", ":53")
	s.say(dnsmessage.RCodeNameError)
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := socket.ReadFrom(packet)
			var m dnsmessage.Message
			if err != nil || m.Unpack(packet[:n]) != nil {
				return
			}
			answer, question := s.answer.Load(), m.Questions[0]
			m.Response, m.RecursionAvailable, m.RCode, m.Additionals = true, true, answer.code, nil
			for _, address := range answer.addresses {
				if question.Type == dnsmessage.TypeA {
					header := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET}
					m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: address.As4()}})
				}
			}
			reply, _ := m.Pack()
			_, _ = socket.WriteTo(reply, from)
		}
	}()
	return s
}

func TestBackendNamesAreFollowed(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Extra: apiService("backends: [control-plane.example.com]")})
	dns := startNameServer(c.Client)
	c.Nodes[0].WriteFile("/etc/resolv.conf", "nameserver "+c.Client.IP.String()+"\n")
	node := startLoneBalancer(c)
	awaitBackends := func(nodes ...*rig.Node) {
		t.Helper()
		node.AwaitStatus("the backends are "+strings.Join(namesOfNodes(nodes...), " and "), func(s status.Status) bool {
			ready := rig.CountBackends(s, status.BackendReady) == len(nodes) && rig.Backend(s, nodes[0].APIAddress()).State == status.BackendReady
			return ready && rig.Warning(s, "backend-unresolved") == ""
		})
		awaitReach(t, c, c.Client, c.Endpoint(), namesOfNodes(nodes...)...)
	}

	lab.RequirePhrases(t, node.AwaitWarning("backend-unresolved"), "control-plane.example.com", "no such name")
	dns.say(dnsmessage.RCodeSuccess, c.Nodes[0].IP, c.Nodes[1].IP)
	awaitBackends(c.Nodes[0], c.Nodes[1])
	watch := c.OpenWatch(c.Client, c.Endpoint())

	dns.say(dnsmessage.RCodeServerFailure)
	lab.RequirePhrases(t, node.AwaitWarning("backend-unresolved"), "keeps its last addresses")
	awaitReach(t, c, c.Client, c.Endpoint(), "cp1", "cp2")

	dns.say(dnsmessage.RCodeSuccess, c.Nodes[2].IP, rig.VIP)
	awaitBackends(c.Nodes[2])
	lab.RequirePhrases(t, node.AwaitWarning("backend-loops"), "control-plane.example.com", c.Endpoint())
	if !watch.Open() {
		t.Errorf("the watch on a former address has ended: %v", watch.Err())
	}
}
