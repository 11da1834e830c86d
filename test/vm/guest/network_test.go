//go:build vm && guest

package guest

import (
	"testing"

	"github.com/cpvip/cpvip/internal/status"
)

var steerings = []string{"bpf", "nftables"}

// holdVIP runs the unit for the length of a test, and waits until it is the holder.
func holdVIP(t *testing.T, config string) status.Status {
	t.Helper()
	write(t, configPath, config)
	sh(t, "systemctl start cpvip")
	t.Cleanup(func() { sh(t, "systemctl stop cpvip") })
	return awaitRole(t, status.RoleHolder)
}

func TestSteering(t *testing.T) {
	installPackage(t)
	for _, steering := range steerings {
		t.Run(steering, func(t *testing.T) {
			s := holdVIP(t, balancerConfig(vip, nodeAddress)+"steering: "+steering)
			if s.Steering != steering {
				t.Errorf("steering is %s", s.Steering)
			}
			serveGreetings(t)
			awaitGreeting(t, vip, "balanced")
			awaitGreeting(t, nodeAddress, "direct")
		})
	}
}

func TestVLANOverBond(t *testing.T) {
	const vlanVIP, vlanNode = "198.51.100.100", "198.51.100.11"
	installPackage(t)
	serveGreetings(t)
	sh(t, `
ip link add bond0 up type bond mode active-backup miimon 100
ip -n client link add br1 up type bridge
for leg in leg0 leg1; do
	ip link add $leg type veth peer name $leg netns client
	ip -n client link set $leg master br1 up
	ip link set $leg master bond0
done
ip link add link bond0 name bond0.100 up type vlan id 100
ip address add `+vlanNode+`/24 dev bond0.100
ip -n client link add link br1 name br1.100 up type vlan id 100
ip -n client address add 198.51.100.50/24 dev br1.100`)
	t.Cleanup(func() {
		sh(t, "ip link delete bond0; ip link delete leg0; ip link delete leg1; ip -n client link delete br1")
	})

	before := holdVIP(t, balancerConfig(vlanVIP, vlanNode))
	expect(t, "ip -o address show to "+vlanVIP, "bond0.100")
	awaitGreeting(t, vlanVIP, "balanced")

	const activeLeg = "cat /sys/class/net/bond0/bonding/active_slave"
	failed := sh(t, activeLeg)
	sh(t, "ip -n client link set "+failed+" down")
	eventually(t, "the bond has changed legs", func() bool { return sh(t, activeLeg) != failed })
	awaitGreeting(t, vlanVIP, "balanced")
	if after := currentStatus(); after.Counters.Transitions != before.Counters.Transitions {
		t.Errorf("losing one leg disturbed the VIP: %v", after.Events)
	}
}

// TestFirewalls opens each firewall with the profiles that the package installs.
func TestFirewalls(t *testing.T) {
	installPackage(t)
	serveGreetings(t)
	for _, firewall := range []struct{ name, start, open, stop string }{
		{
			"firewalld", "systemctl start firewalld",
			"firewall-cmd --reload; firewall-cmd --permanent --add-service={cpvip,cpvip-http,kube-apiserver}; firewall-cmd --reload",
			"systemctl stop firewalld",
		},
		{
			"ufw", "ufw --force enable",
			"ufw allow cpvip; ufw allow cpvip-http; ufw allow cpvip-api", "ufw --force reset",
		},
	} {
		t.Run(firewall.name, func(t *testing.T) {
			t.Cleanup(func() { sh(t, firewall.stop+"; nft flush ruleset") })
			sh(t, firewall.start)
			showOnFailure(t, "journalctl -u "+firewall.name+" -n 20 -o cat; nft list tables")
			eventually(t, "the firewall stops clients", func() bool { return greeting(nodeAddress+":6443") != "direct" })
			sh(t, "bash -ec '"+firewall.open+"'")
			for _, steering := range steerings {
				t.Run(steering, func(t *testing.T) {
					holdVIP(t, balancerConfig(vip, nodeAddress)+"steering: "+steering)
					awaitGreeting(t, vip, "balanced")
					for _, port := range []string{"7640", "7641"} {
						sh(t, "ip netns exec client timeout 30 bash -c ': </dev/tcp/"+nodeAddress+"/"+port+"'")
					}
				})
			}
		})
	}
}
