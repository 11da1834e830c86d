//go:build vm

package vm

import (
	"context"
	"testing"

	"github.com/cpvip/cpvip/test/lab"
)

// failBondPort pulls the cable of the holder's active port. Nobody may notice.
func (c *cluster) failBondPort(t *testing.T) {
	const activePort = "cat /sys/class/net/bond0/bonding/active_slave"
	holder := c.holder(t)
	lab.RequirePhrases(t, holder.sh(t, "ip -o address show to "+vip), "vlan100")
	transitions, watches := holder.status().Counters.Transitions, c.client.watches.Load()

	failed := holder.sh(t, activePort)
	holder.monitor(t, "set_link "+failed+" off")
	eventually(t, "the bond uses its other port", func() bool {
		active, err := holder.try(activePort)
		return err == nil && active != failed
	})
	c.client.awaitWatchedWrite(t)
	c.awaitHealthy(t)
	holder.monitor(t, "set_link "+failed+" on")

	if s := holder.status(); s.Counters.Transitions != transitions || c.client.watches.Load() != watches {
		t.Errorf("the VIP or the client's watch was disturbed: %v", s.Events)
	}
}

// restartNetworkd restarts systemd-networkd on the holder. That takes both of the bond's
// ports down for a moment, and with them every address, so the VIP may move.
func (c *cluster) restartNetworkd(t *testing.T) {
	holder := c.holder(t)
	holder.sh(t, "systemctl restart systemd-networkd; /lib/systemd/systemd-networkd-wait-online -i vlan100")
	c.awaitHealthy(t)
	t.Log("\n" + holder.sh(t, "cpvip status"))
	// The node must be able to hold the VIP again.
	c.handOver(t, holder)
}

// withKubeProxy moves the VIP while every control-plane node runs kube-proxy. It
// runs as a unit, since the empty images lack the programs that it calls.
func withKubeProxy(mode, findRule string) func(*cluster, *testing.T) {
	return func(c *cluster, t *testing.T) {
		const kubeconfig = " --kubeconfig /etc/kubernetes/admin.conf"
		onEach(t, c.controlPlane(), func(*node) string {
			return "systemd-run --collect --unit kube-proxy /opt/kubernetes/kube-proxy --proxy-mode " + mode + kubeconfig
		})
		for _, n := range c.controlPlane() {
			eventually(t, "kube-proxy has written its rules on "+n.name, func() bool {
				_, err := n.try(findRule)
				return err == nil
			})
		}
		// Three that start at once can starve emulated guests for a while.
		c.awaitHealthy(t)
		next := c.standby(t)
		c.handOver(t, next)
		// The Service "kubernetes" shows that kube-proxy's rules work beside cpvip's steering.
		lab.RequirePhrases(t, next.sh(t, "kubectl --server https://10.96.0.1 get --raw /livez/ping"+kubeconfig), "ok")
		// After IPVS mode it fails to delete some of its own chains, which are harmless.
		onEach(t, c.controlPlane(), func(*node) string { return "systemctl stop kube-proxy; kube-proxy --cleanup || true" })
	}
}

func (c *cluster) enableFirewalld(t *testing.T) {
	c.behindFirewall(t,
		"firewall-offline-cmd --add-port={7000,2379-2380,10250}/tcp; systemctl start firewalld", `
firewall-cmd --reload
firewall-cmd --permanent --add-service={cpvip,cpvip-http,kube-apiserver}
firewall-cmd --reload`)
}

func (c *cluster) enableUFW(t *testing.T) {
	c.behindFirewall(t,
		"ufw allow 7000,2379,2380,10250/tcp; ufw --force enable", `
ufw allow from 192.0.2.0/24 to any app cpvip
ufw allow from 192.0.2.0/24 to any app cpvip-http
ufw allow cpvip-api`)
}

// behindFirewall starts a firewall on a standby, with the ports of the agent, etcd and the kubelet
// open. Then it runs the commands of docs/network.md there, and hands the VIP to that node.
func (c *cluster) behindFirewall(t *testing.T, start, open string) {
	n := c.standby(t)
	n.sh(t, start)
	eventually(t, "the firewall of "+n.name+" stops clients", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), c.second)
		defer cancel()
		conn, err := c.lan.dial(ctx, "tcp", n.address()+":6443")
		if err == nil {
			_ = conn.Close()
		}
		return err != nil
	})
	n.sh(t, open)
	c.awaitHealthy(t)
	c.handOver(t, n)
}

// handOver moves the VIP to a node, and sees that it serves the client there.
func (c *cluster) handOver(t *testing.T, n *node) {
	t.Helper()
	t.Log(n.sh(t, "cpvip handover "+n.name))
	c.client.awaitWatchedWrite(t)
	c.awaitHealthy(t)
	n.sh(t, runDoctor)
	if holder := c.holder(t); holder != n {
		t.Errorf("the VIP is on %s, not %s", holder.name, n.name)
	}
}
