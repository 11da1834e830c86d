package config

import (
	"fmt"
	"slices"
	"strings"
)

// section is a mapping of the file, and the keys that it may have.
type section struct {
	// prefix is how the docs write the path to its keys.
	prefix string
	keys   []string
	// lookalikes are words that other tools use for its keys.
	lookalikes map[string]string
}

var (
	topSection = section{
		"",
		[]string{"version", "vip", "interface", "peers", "secret", "secretFile", "failoverTime", "conflictCheck", "steering", "gossipPort", "http", "log", "services"},
		map[string]string{"nodes": "peers", "members": "peers", "virtualip": "vip", "password": "secret", "token": "secret", "dev": "interface", "iface": "interface", "logging": "log", "metrics": "http"},
	}
	httpSection = section{"http.", []string{"listen", "webConfigFile"}, map[string]string{"address": "listen", "port": "listen", "bind": "listen"}}
	logSection  = section{"log.", []string{"level", "format"}, nil}

	serviceSection = section{
		"services[].",
		[]string{"name", "port", "address", "backends", "backendPort", "balance", "proxyProtocol", "rebalance", "idleTimeout", "maxConnections", "check"},
		map[string]string{"servers": "backends", "targetport": "backendPort", "bind": "address", "vip": "address", "algorithm": "balance", "maxconn": "maxConnections", "healthcheck": "check"},
	}
	backendSection = section{"services[].backends[].", []string{"address", "weight", "backup"}, map[string]string{"host": "address", "ip": "address"}}
	checkSection   = section{
		"services[].check.",
		[]string{"type", "path", "port", "caFile", "serverName", "certFile", "keyFile", "tokenFile", "interval", "timeout", "rise", "fall"},
		map[string]string{"inter": "interval", "uri": "path", "url": "path", "ca": "caFile", "sni": "serverName"},
	}

	sections = []section{topSection, serviceSection, checkSection, backendSection, httpSection, logSection}
)

// suggest says what to write in place of an unknown key.
func (s section) suggest(unknown string) string {
	key, near := nearest(unknown, s.keys)
	if alike, ok := s.lookalikes[fold(unknown)]; ok {
		key, near = alike, true
	} else if s.prefix == backendSection.prefix && unknown == "port" {
		return `write the port in the address, as "host:port"`
	} else if before, _, joined := strings.Cut(unknown, ":"); joined && slices.Contains(s.keys, before) {
		return fmt.Sprintf(`put a space after "%s:"`, before)
	} else if fold(key) != fold(unknown) {
		if home := homeOf(unknown); home != "" {
			return home
		}
	}
	if near {
		return fmt.Sprintf("did you mean %q?", key)
	}
	return "remove it, or use one of " + oneOf(s.keys)
}

// homeOf recognises a key that is right, but indented wrongly or written with dots.
func homeOf(key string) string {
	for _, s := range sections {
		for _, known := range s.keys {
			switch {
			case key != known && fold(key) != fold(s.prefix+known):
			case s.prefix == "":
				return fmt.Sprintf("move %q to the top level, with no indentation", known)
			default:
				return fmt.Sprintf("indent %q under %s", known, strings.TrimSuffix(s.prefix, "."))
			}
		}
	}
	return ""
}
