package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

const formatVersion = 1

func readConfig(file value) *Config {
	c := &Config{Path: file.path, Version: formatVersion, asWritten: file.asWritten}
	top := decode(file, c)
	if len(top.entries) == 0 && len(file.problems.Problems) > 0 || !readVersion(top.get("version")) {
		return c
	}

	top.get("vip").refuseBlank()
	c.VIPs = distinct(top.get("vip"), MaxVIPs, c.parseVIP)
	if count := CountIPv4(c.VIPs); c.HasTooManyVIPs() && !file.inUse {
		top.get("vip").fail(fmt.Sprintf("there are %d IPv4 VIPs, too many to announce at once after a failover; the limit is %d", count, MaxIPv4VIPs),
			"serve more ports on fewer VIPs, or give the rest to a second cpvip with its own gossipPort")
	}
	c.Peers = distinct(top.get("peers"), MaxPeers, c.parsePeer)
	c.readSecretKeys(top)
	c.readHTTP(top)
	c.readServices(top)
	c.readNotify(top)
	c.readAnnounce(top)
	return c
}

// CountIPv4 counts the addresses that MaxIPv4VIPs limits.
func CountIPv4(vips []netip.Addr) int {
	return len(slices.DeleteFunc(slices.Clone(vips), netip.Addr.Is6))
}

// readVersion reports whether the rest of the file can be understood.
func readVersion(v value) bool {
	text, ok := v.text()
	if !ok {
		return true
	}
	version, ok := wholeNumber(strings.TrimLeft(text, "vV"))
	if ok && version > formatVersion {
		// Problems with its other keys would be misleading.
		v.problems = Error{}
		v.fail(fmt.Sprintf("the file has version %d, and this cpvip reads version %d", version, formatVersion),
			"upgrade cpvip on this node")
		return false
	}
	if !ok || version != formatVersion {
		v.fail(quote(text)+" is not a version of this format", fmt.Sprintf("write %d, or remove the key", formatVersion))
	}
	return true
}

// ParseInterface checks that text could name a network interface.
func ParseInterface(text string) (string, error) {
	const maxAlternativeName = 127
	isInvalid := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`/:,$"'{}<>`, r) }
	if len(text) > maxAlternativeName || strings.ContainsFunc(text, isInvalid) {
		return "", &mistake{quote(text) + " is not the name of an interface", "write one such as eth0, or leave it out to use the one whose subnet holds the VIP"}
	}
	return text, nil
}

func (c *Config) parseVIP(text string) (netip.Addr, error) {
	prefix, err := ParseVIPPrefix(text)
	if err == nil && !prefix.IsSingleIP() {
		c.VIPPrefixes = append(c.VIPPrefixes, prefix)
	}
	return prefix.Addr(), err
}

func (c *Config) parsePeer(text string) (string, error) {
	if _, port, _ := splitPort(text); port != 0 {
		return "", &mistake{quote(text) + " has a port", "leave it out: gossipPort sets the port between nodes, and backendPort that of the backends"}
	}
	host, err := ParseHost(text)
	if address, _ := netip.ParseAddr(host); err == nil && slices.Contains(c.VIPs, address) {
		return "", &mistake{host + " is the VIP", "list the nodes' own addresses, and choose a VIP that no machine has"}
	}
	return host, err
}
