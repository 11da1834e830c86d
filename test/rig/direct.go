package rig

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
)

// Direct is whether CPVIP_TEST_FORWARDING=direct is set. Every service that allows it is then
// forwarded directly, so that tests which were written for the relay run in that mode.
var Direct = os.Getenv("CPVIP_TEST_FORWARDING") == "direct"

// DirectService is the default service, forwarded directly.
const DirectService = "services: [{name: kube-apiserver, port: 6443, forwarding: direct}]"

// withForwarding applies [Direct] to a config. One that is wrong stays as it is.
func withForwarding(text string) string {
	isValid := func(text []byte) bool {
		_, err := config.Parse("/cpvip.yaml", text)
		return err == nil
	}
	var file yaml.Node
	if !Direct || !isValid([]byte(text)) || yaml.Unmarshal([]byte(text), &file) != nil {
		return text
	}
	if more := text + "\n" + DirectService + "\n"; isValid([]byte(more)) {
		return more
	}
	keys := file.Content[0].Content
	i := slices.IndexFunc(keys, func(key *yaml.Node) bool { return key.Value == "services" })
	if i < 0 {
		return text
	}
	for _, service := range keys[i+1].Content {
		before := service.Content
		service.Content = append(service.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "forwarding"}, &yaml.Node{Kind: yaml.ScalarNode, Value: "direct"})
		if changed, err := yaml.Marshal(&file); err == nil && isValid(changed) {
			text = string(changed)
		} else {
			service.Content = before
		}
	}
	return text
}

// NeedsRelay skips a test under [Direct], and says what it relies on.
func NeedsRelay(t *testing.T, why string) {
	t.Helper()
	if Direct {
		t.Skip("only for the relay:", why)
	}
}

// RequireDirect skips a test where the kernel cannot forward directly.
func RequireDirect(t *testing.T) {
	t.Helper()
	if err := direct.Check(); err != nil {
		t.Skip("no direct forwarding:", err)
	}
}

// AwaitDirect waits until some nodes, or else all, would each forward directly to as many serving backends, or to all of a service's.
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
				usable := min(count("direct"+labels+"}"), count("state"+labels+`,state="(ready|unverified)"}`))
				return s.Forwarding == config.ForwardDirect && usable < min(len(nodes), max(len(s.Backends), 1))
			})
		})
	}
}

// AsUnit leaves a process the capabilities of the shipped unit. The kernel's verifier is stricter without the others.
func AsUnit() lab.Option {
	return lab.Only(unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_BPF, unix.CAP_NET_BIND_SERVICE)
}
