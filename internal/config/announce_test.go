package config

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const oneRouter = "announce: bgp\nbgp: {as: 65001, routers: [{address: 192.0.2.1, as: 65000}]}\n"

func TestEachRackGetsItsOwnRoutersAndAS(t *testing.T) {
	c := mustParse(t, threeLines+`
announce: bgp
bgp:
  as: AS65001
  communities: [no-export, "65001:100", "4200000000:1:2"]
  routers:
    - {address: 192.0.2.1, as: 65000, nodes: [192.0.2.11, CP2]}
    - {address: 192.0.2.1, as: 65000, localAS: 1.10, nodes: 192.0.2.128/25}
    - {address: "2001:db8::1", as: 4200000000, bfd: yes}`)
	for _, node := range []struct{ name, address, want string }{
		{"cp1", "192.0.2.11", "[192.0.2.1 65001 2001:db8::1 65001]"},
		{"cp2", "192.0.2.12", "[192.0.2.1 65001 2001:db8::1 65001]"},
		{"cp3", "192.0.2.130", "[192.0.2.1 65546 2001:db8::1 65001]"},
		{"cp4", "198.51.100.1", "[2001:db8::1 65001]"},
	} {
		var got []string
		for _, r := range c.BGP.Routers {
			if r.AppliesTo(node.name, []netip.Addr{netip.MustParseAddr(node.address)}) {
				got = append(got, fmt.Sprint(r.Address, r.LocalAS))
			}
		}
		if fmt.Sprint(got) != node.want {
			t.Errorf("%s has %v, want %s", node.name, got, node.want)
		}
	}
	if got, want := fmt.Sprint(c.BGP.Communities), "[65535:65281 65001:100 4200000000:1:2]"; got != want {
		t.Errorf("communities %s, want %s", got, want)
	}
}

func TestMistakesAboutRoutingAreNamed(t *testing.T) {
	router := func(keys string) string { return "announce: bgp\nbgp: {as: 65001, routers: [{" + keys + "}]}" }
	for text, want := range map[string]string{
		"announce: bgp":                          "there is no router",
		"announce: ospf":                         "neighbor, bgp or route",
		"bgp: {as: 65001}":                       `add "announce: bgp"`,
		oneRouter + "route: {table: 7}":          `add "announce: route"`,
		"announce: route\nroute: {table: 255}":   "not a routing table",
		"announce: route\nroute: {protocol: 2}":  "from 5 to 255",
		oneRouter + "conflictCheck: neighbor":    "do not pass a router",
		router("as: 65000"):                      "has no address",
		router("address: 192.0.2.1"):             "the router has no AS",
		router("address: 192.0.2.100, as: 1"):    "is the VIP",
		router("address: 'fe80::1', as: 1"):      "not link-local",
		router("address: 192.0.2.1, as: 0"):      "not an AS number",
		router("address: 192.0.2.1, as: 65.001"): "dotted AS number or a decimal one",

		router("address: 192.0.2.1, as: 4294967296"):                          "not an AS number",
		router("address: 192.0.2.1, as: 1, password: hunter2"):                `did you mean "passwordFile"`,
		router("address: 192.0.2.1, as: 1, source: '2001:db8::11'"):           "different families",
		router("address: 192.0.2.1, as: 1, nodes: 192.0.2.11/24"):             "write 192.0.2.11 or 192.0.2.0/24",
		router("address: 192.0.2.1, as: 1, nodes: 192.0.2.12"):                "the peer 192.0.2.11 has no router",
		router("address: 192.0.2.1, as: 1, nodes: "):                          "has no value",
		router("address: 192.0.2.1, as: 1}, {address: 192.0.2.1, as: 1"):      "two sessions",
		"announce: bgp\nbgp: {routers: [{address: 192.0.2.1, as: 1}]}":        "the node has no AS",
		strings.Replace(oneRouter, "{as:", "{holdTime: 3500ms, as:", 1):       "whole seconds",
		strings.Replace(oneRouter, "{as:", "{communities: '70000:1', as:", 1): "not a community",
	} {
		_, err := Parse("cpvip.yaml", []byte(threeLines+text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngives %v, want %q", text, err, want)
		}
	}
}

func TestARoutedNetworkAllowsLocalForwardingAndNotDirect(t *testing.T) {
	for _, announce := range []string{oneRouter, "announce: route\n"} {
		mustParse(t, threeLines+announce+"services: [{port: 6443, forwarding: local}]")
		_, err := Parse("cpvip.yaml", []byte(threeLines+"services: [{port: 6443, forwarding: direct}]\n"+announce))
		for _, want := range []string{"cpvip.yaml:4", "services[0].forwarding", "share a link", "write relay or local"} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%sgives %v, want %q", announce, err, want)
			}
		}
	}
}

func TestRoutersCountInTheHashAndTheDiff(t *testing.T) {
	const racks = "announce: bgp\nbgp: {as: 65001, routers: [{address: 192.0.2.1, as: 1, nodes: a}, {address: 192.0.2.1, as: 2, nodes: b}]}"
	plain, before := mustParse(t, threeLines), mustParse(t, threeLines+racks)
	after := mustParse(t, threeLines+strings.Replace(racks, "as: 1,", "as: 1, bfd: true,", 1))
	if hashes := []string{plain.SharedHash(), before.SharedHash(), after.SharedHash()}; len(slices.Compact(slices.Sorted(slices.Values(hashes)))) != 3 {
		t.Errorf("the hashes %v do not all differ", hashes)
	}
	if changes, needRestart := Diff(before, after); !slices.Equal(changes.Keys(), []string{"bgp.routers"}) || needRestart != nil {
		t.Errorf("changes %v, of which %v need a restart", changes, needRestart)
	}
	if _, needRestart := Diff(plain, before); !slices.Equal(needRestart, []string{"announce"}) {
		t.Errorf("%v need a restart", needRestart)
	}
}

func TestAPasswordIsReadAndNeverShown(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "cpvip.yaml")
	write := func(path, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write(path, threeLines+strings.Replace(oneRouter, "as: 65000", "as: 65000, passwordFile: md5", 1))
	if _, err := Validate(path); err != nil {
		t.Errorf("a file that only the nodes have is refused: %v", err)
	}
	for content, problem := range map[string]string{
		"hunter2\n": "", "\ufeffhunter2\r\n": "", "\n": "has no password", "hunter2\nhunter2": "several lines", strings.Repeat("hunter2", 12): "80 bytes",
	} {
		write(filepath.Join(folder, "md5"), content)
		c, err := Validate(path)
		if problem != "" {
			if err == nil || !strings.Contains(err.Error(), problem) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%q gives %v, want %q", content, err, problem)
			}
			continue
		}
		if password, err := c.Password(c.BGP.Routers[0]); password != "hunter2" || err != nil {
			t.Errorf("%q gives %q, %v", content, string(password), err)
		}
		data, _ := json.Marshal(c)
		if shown := fmt.Sprintf("%s %+v %#v", data, c, c); strings.Contains(shown, "hunter2") {
			t.Errorf("the password is in %s", shown)
		}
	}
}
