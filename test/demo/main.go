// Command demo runs three nodes of cpvip in the lab, breaks them in three ways, and
// prints what a client noticed. With enough privileges, it then shows direct forwarding.
package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

const (
	requestInterval = 10 * time.Millisecond
	requestTimeout  = 3 * time.Second
	// afterwards is how long the client goes on once a fault has been fixed.
	afterwards = time.Second
)

func main() {
	rig.Enter()
	go exitOnInterrupt()
	for _, part := range []func(lab.TB){demo, forwardDirectly} {
		if err := lab.Run(part); err != nil {
			fmt.Fprintln(os.Stderr, "The demo failed:", err)
			os.Exit(1)
		}
	}
	fmt.Println("\nDone. The lab ends with this process, and leaves nothing behind.")
}

// exitOnInterrupt has nothing to undo: the kernel removes the lab.
func exitOnInterrupt() {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	<-interrupts
	fmt.Println("\nInterrupted. The lab ends with this process.")
	os.Exit(130)
}

func demo(t lab.TB) {
	step("Building cpvip")
	rig.Binary(t)

	step("Starting three nodes on a private LAN, each with a stand-in apiserver and this file")
	c := rig.New(t, rig.Options{})
	show(c.Config)
	c.Start()
	holder := c.AwaitHolder()
	showSpread(c)
	showStatus(holder)

	victim := c.Others(holder)[1]
	step("Killing the apiserver on %s, under a new request every %v", victim, requestInterval)
	measure(t, c, func() {
		victim.API.Kill()
		holder.AwaitBackend(victim.APIAddress(), status.BackendDown)
	})
	showSpread(c)
	victim.API.Start()
	holder.AwaitBackend(victim.APIAddress(), status.BackendReady)
	show("The apiserver is started again; its share will ramp up.")

	holder = firewall(t, c, holder)

	step("Cutting off %s, which holds the VIP, as if it had lost power", holder)
	measure(t, c, func() {
		holder.PowerOff()
		show(fmt.Sprintf("%s took the VIP.", c.AwaitHolder()))
	})
	successor := c.AwaitHolder()
	successor.AwaitBackend(holder.APIAddress(), status.BackendDown)
	successor.AwaitStatus("the old holder is missed", func(s status.Status) bool {
		return slices.ContainsFunc(s.Members, func(m status.Member) bool { return m.State == status.MemberMissing })
	})
	showSpread(c)
	showStatus(successor)
}

// firewall shuts the holder's port for a time, and returns the node that replaces it.
func firewall(t lab.TB, c *rig.Cluster, holder *rig.Node) *rig.Node {
	const gossipPort, privatePort = 7640, 7642
	open := lab.Filter{Open: []uint16{gossipPort, rig.Port, privatePort}}
	holder.FilterInput(open)

	step("Closing port %d in the firewall of %s, which holds the VIP; it still answers ARP and gossip", rig.Port, holder)
	measure(t, c, func() {
		holder.FilterInput(lab.Filter{Open: []uint16{gossipPort}})
		show(fmt.Sprintf("%s took the VIP.", c.AwaitHolder(holder)))
	})
	successor := c.AwaitHolder()
	successor.AwaitWarning("cannot-serve")
	showStatus(successor)
	holder.FilterInput(open)
	successor.AwaitBackend(holder.APIAddress(), status.BackendReady)
	show("\nThe port is opened again; the VIP stays where it is.")
	return successor
}

// measure prints what a steady client notices of a fault.
func measure(t lab.TB, c *rig.Cluster, fault func()) {
	probe := rig.StartProbe(t, requestInterval, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
		defer cancel()
		_, err := c.GetContext(ctx, c.Client, c.Endpoint())
		return err
	})
	fault()
	probe.AwaitAnswer()
	time.Sleep(afterwards)
	report := probe.Stop()
	show(fmt.Sprintf("Outage: the client went at most %v without an answer. %d of %d requests failed.",
		report.LongestSilence.Round(time.Millisecond), report.Failures, report.Failures+report.Answers))
}

func showSpread(c *rig.Cluster) {
	const requests = 30
	counts := c.Spread(c.Client, c.Endpoint(), requests)
	var shares []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		shares = append(shares, fmt.Sprintf("%d by %s", counts[name], name))
	}
	show(fmt.Sprintf("%d requests to https://%s were answered: %s.", requests, c.Endpoint(), strings.Join(shares, ", ")))
}

func showStatus(node *rig.Node) {
	step("cpvip status, on %s", node)
	show(node.MustCLI("status"))
}

func step(format string, args ...any) { fmt.Printf("\n==> "+format+"\n", args...) }

func show(text string) {
	for line := range strings.Lines(text) {
		fmt.Println(strings.TrimRight("    "+line, " \n"))
	}
}
