package rig

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
)

// Direct is whether CPVIP_TEST_FORWARDING=direct is set. The default service is then forwarded
// directly, so that tests which were written for the relay run in that mode.
var Direct = os.Getenv("CPVIP_TEST_FORWARDING") == "direct"

// DirectService is the default service, forwarded directly.
const DirectService = "services: [{name: kube-apiserver, port: 6443, forwarding: direct}]"

// RequireDirect skips a test where the kernel cannot forward directly.
func RequireDirect(t *testing.T) {
	t.Helper()
	if err := direct.Check(); err != nil {
		t.Skip("no direct forwarding:", err)
	}
}

// AwaitDirect waits until some nodes, or else all, would each forward directly to as many serving backends.
func (c *Cluster) AwaitDirect(nodes ...*Node) {
	c.t.Helper()
	if len(nodes) == 0 {
		nodes = c.Nodes
	}
	for _, node := range nodes {
		services := node.Status().Services
		lab.Eventually(c.t, node.Name+" would forward directly", func() bool {
			metrics := node.Metrics()
			return !slices.ContainsFunc(services, func(s status.Service) bool {
				count := func(pattern string) int {
					return len(regexp.MustCompile(`(?m)^cpvip_backend_`+pattern+` 1$`).FindAllString(metrics, -1))
				}
				labels := `{backend="[^"]*",service="` + regexp.QuoteMeta(s.Name) + `"`
				return s.Forwarding == config.ForwardDirect && min(count("direct"+labels+"}"), count("state"+labels+`,state="(ready|unverified)"}`)) < len(nodes)
			})
		})
	}
}

// AsUnit leaves a process the capabilities of the shipped unit. The kernel's verifier is stricter without the others.
func AsUnit() lab.Option {
	return lab.Only(unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_BPF, unix.CAP_NET_BIND_SERVICE)
}
