//go:build vm

package vm

import (
	"strings"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
)

// loseHolder powers off cp1, which has had the VIP since kubeadm init.
func (c *cluster) loseHolder(t *testing.T) {
	if holder := c.holder(t); holder != c.cp1 {
		t.Fatalf("the VIP moved to %s while the nodes joined", holder.name)
	}
	t.Log("leases:", c.kubectl(t, getLeaders...))
	c.keepingReady(t, []*node{c.cp2, c.cp3, c.worker}, func() {
		c.cp1.powerOff(t)
		eventually(t, "another node has the VIP", func() bool {
			return c.cp2.status().Role == status.RoleHolder || c.cp3.status().Role == status.RoleHolder
		})
		t.Log("holder:", c.holder(t).name)
		c.awaitLeaders(t)
		// By then the controller manager would have marked any other silent node too.
		eventually(t, "Kubernetes has noticed that cp1 is gone", func() bool {
			ready, _ := c.tryKubectl("get", "node", "cp1", "-o", "jsonpath={"+readyCondition+".status}")
			return ready == "Unknown"
		})
	})
}

func (c *cluster) bootOldHolder(t *testing.T) {
	holder := c.holder(t)
	c.keepingReady(t, c.running(), func() {
		c.boot(t, c.now(t), c.cp1)
		c.awaitHealthy(t)
		c.awaitLeaders(t)
	})
	if now := c.holder(t); now != holder {
		t.Errorf("the VIP moved from %s to %s", holder.name, now.name)
	}
}

// cutPower powers all guests off together while a static pod's node is drained.
func (c *cluster) cutPower(t *testing.T) {
	nodes := c.running()
	// kubeadm does not sync its files. cpvip must sync the drain by itself.
	onEach(t, nodes, func(*node) string { return "sync" })
	c.cp2.sh(t, "cpvip drain --timeout 1s")
	now := c.now(t)
	c.client.mayFail.Store(true)
	for _, n := range nodes {
		n.pause(t)
	}
	for _, n := range nodes {
		n.powerOff(t)
	}
	// No node is left that knows of the watch, and could reset it.
	c.client.dropWatch()

	c.boot(t, now.Add(time.Minute), nodes...)
	for _, n := range c.controlPlane() {
		eventually(t, n.name+" has cp2 drained and the others ready", func() bool {
			s := n.status()
			return backendOf(s, c.cp2).State == status.BackendDrained &&
				backendOf(s, c.cp1).State == status.BackendReady && backendOf(s, c.cp4).State == status.BackendReady
		})
	}
	if c.holder(t) == c.cp2 {
		t.Error("the drained node has the VIP")
	}
	c.client.awaitWatchedWrite(t)
	c.client.mayFail.Store(false)

	c.cp2.sh(t, "cpvip undrain")
	c.awaitHealthy(t)
	c.awaitLeaders(t)
	// A node is still Ready from before, so see that its kubelet is back.
	for _, n := range c.running() {
		boot := n.sh(t, "cat /proc/sys/kernel/random/boot_id")
		eventually(t, n.name+" has reported its new boot", func() bool {
			reported, _ := c.tryKubectl("get", "node", n.name, "-o", "jsonpath={.status.nodeInfo.bootID} {"+readyCondition+".status}")
			return reported == boot+" True"
		})
	}
}

const readyCondition = `.status.conditions[?(@.type=="Ready")]`

// keepingReady fails the test unless the nodes are Ready throughout the work.
func (c *cluster) keepingReady(t *testing.T, nodes []*node, work func()) {
	t.Helper()
	args := []string{"get", "nodes", "-o", `jsonpath={range .items[*]}{.metadata.name} {` + readyCondition + `.status} since {` + readyCondition + `.lastTransitionTime}{"\n"}{end}`}
	for _, n := range nodes {
		args = append(args, n.name)
	}
	before := c.kubectl(t, args...)
	work()
	if after := c.kubectl(t, args...); after != before || strings.Count(after, " True ") != len(nodes) {
		t.Errorf("not all nodes stayed Ready; before:\n%s\nafter:\n%s", before, after)
	}
}

var getLeaders = []string{
	"-n", "kube-system", "get", "lease", "kube-controller-manager", "kube-scheduler",
	"-o", `jsonpath={range .items[*]}{.spec.holderIdentity} {.spec.renewTime}{"\n"}{end}`,
}

// awaitLeaders waits until a controller manager and a scheduler have renewed their leases.
func (c *cluster) awaitLeaders(t *testing.T) {
	t.Helper()
	// The guests' clocks differ by a few seconds.
	start := c.now(t).Add(5 * time.Second)
	var leases string
	eventually(t, "both leases are renewed", func() bool {
		leases, _ = c.tryKubectl(getLeaders...)
		renewed := 0
		for field := range strings.FieldsSeq(leases) {
			if at, err := time.Parse(time.RFC3339, field); err == nil && at.After(start) {
				renewed++
			}
		}
		return renewed == 2
	})
	t.Log("leases:", leases)
}
