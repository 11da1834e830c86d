//go:build soak

package soak

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// hostFaults may cost the victim's own server its clients. In the lab, a stop removes a host's last NAT rule.
var hostFaults = []string{"power off", "SIGTERM", "detach", "carrier loss", "interface removed", "deaf", "mute", "rules flushed"}

func TestDirectStreamsLiveThroughRandomFaults(t *testing.T) {
	t.Parallel()
	rig.RequireDirect(t)
	// Each node has a service of its own, so that it is known where a stream ends.
	services := "services:\n  - {name: kube-apiserver, port: 6443, forwarding: direct}"
	for i := range 3 {
		services += fmt.Sprintf("\n  - {port: %d, backends: [192.0.2.%d], forwarding: direct}", 7000+i, 11+i)
	}
	c := rig.New(t, rig.Options{VIPs: bothVIPs, Extra: services})
	port := func(node *rig.Node) uint16 { return uint16(7000 + slices.Index(c.Nodes, node)) }
	for _, node := range c.Nodes {
		rig.ServeStreams(t, node.Host, fmt.Sprint(":", port(node)))
	}
	c.Start()

	streams := map[*rig.Node][]*rig.Streams{}
	finish := func(node *rig.Node) {
		for _, s := range streams[node] {
			s.Finish()
		}
		delete(streams, node)
	}
	open := func(node *rig.Node) {
		c.AwaitDirect()
		for _, vip := range c.VIPs {
			load := rig.Load{Idle: 2, Chatty: 1, Bulk: 1, BulkPause: 50 * time.Millisecond}
			streams[node] = append(streams[node], rig.OpenStreams(t, c.Client, netip.AddrPortFrom(vip, port(node)).String(), load))
		}
		// A client can be woken only once the other nodes have heard of it.
		time.Sleep(500 * time.Millisecond)
	}
	for _, node := range c.Nodes {
		open(node)
	}
	strikeAtRandom(t, c, 0, func(chosen fault, victim *rig.Node, strike func()) {
		if !slices.Contains(hostFaults, chosen.name) {
			strike()
			return
		}
		for _, s := range streams[victim] {
			s.AllowResets()
		}
		strike()
		finish(victim)
		open(victim)
	})
	for _, node := range c.Nodes {
		finish(node)
	}
	requireCleanStop(t, c)
}

func TestDirectHundredRestartsUnderLoad(t *testing.T) {
	t.Parallel()
	rig.RequireDirect(t)
	c := rig.New(t, rig.Options{Extra: "services: [{name: streams, port: 7000, forwarding: direct}]"})
	for _, node := range c.Nodes {
		rig.ServeStreams(t, node.Host, ":7000")
	}
	c.Start()
	c.AwaitDirect()
	restartUnderLoad(t, c)
}

func TestDirectMillionConnectionsWithHandoversAndReloads(t *testing.T) {
	rig.RequireDirect(t)
	config := func(reloads int) string {
		return fmt.Sprintf(`log: {level: error}
services:
  - {name: echo, port: 7000, forwarding: direct, backends: [192.0.2.11, 192.0.2.12, {address: 192.0.2.13, weight: %d}], balance: %s}`,
			1+reloads%4, []string{"leastconn", "roundrobin", "source"}[reloads%3])
	}
	c := rig.New(t, rig.Options{NoAPIServers: true, Extra: config(0)})
	c.Client.Sysctl("net/ipv4/tcp_max_tw_buckets", "0")
	for _, node := range c.Nodes {
		node.Serve(":7000", lab.Echo)
	}
	c.Start()
	c.AwaitDirect()

	rounds := 0
	callWhile(t, c, func() {
		rounds++
		for _, node := range c.Nodes {
			node.WriteConfig(strings.Replace(c.Config, config(0), config(rounds), 1))
			node.Daemon.Signal(syscall.SIGHUP)
		}
		time.Sleep(time.Second)
		next := c.Others(c.AwaitHolder())[rounds%2]
		next.MustCLI("handover", next.Name)
		time.Sleep(time.Second)
	})
	t.Logf("%d handovers", rounds)
	for _, node := range c.Nodes {
		if s := node.Status(); s.Config.ReloadError != "" {
			t.Errorf("%s: %s", node.Name, s.Config.ReloadError)
		}
	}
}
