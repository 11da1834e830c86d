package rig

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/google/nftables"

	"github.com/cpvip/cpvip/internal/netif"
	"github.com/cpvip/cpvip/test/internal/stats"
	"github.com/cpvip/cpvip/test/lab"
)

// Footprint is what a node's daemon has in its kernel and its process, apart from the VIPs.
type Footprint struct {
	Addresses, Rules, Programs, Descriptors, Goroutines int
}

// footprintSlack allows for the role: a holder has a rule more, and a standby a connect under way.
var footprintSlack = Footprint{Rules: 1, Descriptors: 1, Goroutines: 1}

// Footprints returns what each node typically has over a second.
func (c *Cluster) Footprints() []Footprint {
	c.t.Helper()
	footprints := make([]Footprint, len(c.Nodes))
	for i, node := range c.Nodes {
		footprints[i] = node.typicalFootprint(100 * time.Millisecond)
	}
	return footprints
}

// AwaitFootprints waits until no node has more than it had before.
func (c *Cluster) AwaitFootprints(before []Footprint) {
	c.t.Helper()
	for i, node := range c.Nodes {
		was, last := before[i], Footprint{}
		lab.Eventually(c.t, fmt.Sprintf("%s is back to %+v", node.Name, was), func() bool {
			now := node.typicalFootprint(10 * time.Millisecond)
			if now != last {
				c.t.Logf("%s has %+v", node.Name, now)
				last = now
			}
			return now.Addresses == was.Addresses && now.Programs == was.Programs && now.Rules <= was.Rules+footprintSlack.Rules &&
				now.Descriptors <= was.Descriptors+footprintSlack.Descriptors && now.Goroutines <= was.Goroutines+footprintSlack.Goroutines
		})
	}
}

// typicalFootprint takes medians, since work is always under way. The scrape
// that counts the goroutines has a varying number of its own.
func (n *Node) typicalFootprint(gap time.Duration) Footprint {
	n.t.Helper()
	const samples = 9
	var descriptors, goroutines []int
	for range samples {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", n.Daemon.PID()))
		n.require(err)
		descriptors, goroutines = append(descriptors, len(open)), append(goroutines, n.Metric("go_goroutines"))
		time.Sleep(gap)
	}
	found := n.KernelFootprint()
	found.Descriptors, found.Goroutines = stats.Median(descriptors), stats.Median(goroutines)
	return found
}

// KernelFootprint is the part of the footprint that could outlive the daemon.
func (n *Node) KernelFootprint() Footprint {
	n.t.Helper()
	found := Footprint{Addresses: len(n.Addresses()), Rules: n.countRules()}
	for _, vip := range n.cluster.VIPs {
		if n.Has(vip) {
			found.Addresses--
		}
	}
	if !lab.Rootless() {
		attached, err := link.QueryPrograms(link.QueryOptions{Target: int(n.Namespace()), Attach: ebpf.AttachSkLookup})
		n.require(err)
		found.Programs = len(attached.Programs) + n.countTCXPrograms()
	}
	return found
}

// countTCXPrograms includes the alternative names that record them.
func (n *Node) countTCXPrograms() (count int) {
	n.t.Helper()
	n.require(n.Do(func() error {
		links, err := netif.Links()
		for _, l := range links {
			iface := l.Attrs()
			count += len(iface.AltNames)
			for _, direction := range []ebpf.AttachType{ebpf.AttachTCXIngress, ebpf.AttachTCXEgress} {
				// A kernel without tcx has none.
				if attached, err := link.QueryPrograms(link.QueryOptions{Target: iface.Index, Attach: direction}); err == nil {
					count += len(attached.Programs)
				}
			}
		}
		return err
	}))
	return count
}

func (n *Node) countRules() (count int) {
	n.t.Helper()
	conn, err := nftables.New(nftables.WithNetNSFd(int(n.Namespace())))
	n.require(err)
	chains, err := conn.ListChains()
	n.require(err)
	for _, chain := range chains {
		rules, err := conn.GetRules(chain.Table, chain)
		n.require(err)
		count += len(rules)
	}
	return count
}

// Metrics scrapes the daemon. Unlike its status, they have its own view of the services.
func (n *Node) Metrics() string {
	n.t.Helper()
	response, err := n.HTTPClient(nil).Get("http://127.0.0.1:7641/metrics")
	n.require(err)
	defer func() { _ = response.Body.Close() }()
	metrics, err := io.ReadAll(response.Body)
	n.require(err)
	return string(metrics)
}

// Metric scrapes the daemon for a whole number. The name includes any labels.
func (n *Node) Metric(name string) int {
	n.t.Helper()
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (\S+)$`).FindStringSubmatch(n.Metrics())
	if match == nil {
		n.t.Fatalf("rig: the metrics of %s lack %s", n.Name, name)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	n.require(err)
	return int(value)
}

func (n *Node) require(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatalf("rig: examine %s: %v", n.Name, err)
	}
}
