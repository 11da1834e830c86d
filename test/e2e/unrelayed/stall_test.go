package unrelayed

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// BenchmarkDirectStall reports the longest round trip of open streams to the standbys' servers, when the holder goes.
func BenchmarkDirectStall(b *testing.B) {
	for name, fault := range map[string]func(holder *rig.Node){
		"death":    (*rig.Node).PowerOff,
		"handover": func(holder *rig.Node) { holder.MustCLI("handover") },
		"restart":  func(holder *rig.Node) { holder.MustCLI("restart") },
	} {
		b.Run(name, func(b *testing.B) {
			var stalls []time.Duration
			rig.Repeat(b, func(t lab.TB) {
				c := rig.New(t, rig.Options{Extra: `services:
  - {port: 6443, forwarding: direct}
  - {port: 7000, forwarding: direct, backends: [192.0.2.12, 192.0.2.13]}`})
				for _, node := range c.Nodes {
					rig.ServeStreams(t, node.Host, ":7000")
				}
				c.StartWith(c.Nodes[0], unit)
				c.AwaitDirect()
				streams := rig.OpenStreams(t, c.Client, at(rig.VIP, streamPort), rig.Load{Idle: 50, Chatty: 10})
				// A fault can come at any moment between two of cpvip's own probes.
				time.Sleep(time.Second + rand.N(time.Second))
				streams.LongestStall()
				fault(c.Nodes[0])
				c.AwaitServing()
				streams.Finish()
				stalls = append(stalls, streams.LongestStall())
			})
			rig.ReportTimes(b, "stall", stalls, time.Second)
		})
	}
}

// BenchmarkLocalServerDies reports how long new clients go unanswered when the holder's own server is killed.
func BenchmarkLocalServerDies(b *testing.B) {
	var outages []time.Duration
	rig.Repeat(b, func(t lab.TB) {
		c := rig.Start(t, rig.Options{Extra: "services: [{port: 6443, forwarding: local}]"})
		c.AwaitHealthy()
		holder, probe := c.AwaitHolder(), c.Probe()
		time.Sleep(time.Second + rand.N(time.Second))
		holder.API.Kill()
		c.AwaitHolder(holder)
		probe.AwaitAnswer()
		outages = append(outages, probe.Stop().LongestSilence)
	})
	rig.ReportTimes(b, "outage", outages, 5*time.Second)
}
