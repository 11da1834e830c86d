package config

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	// DefaultCheckPath is where an apiserver says whether it is ready.
	DefaultCheckPath = "/readyz"

	defaultCheckInterval = time.Second
	defaultCheckTimeout  = time.Second
	defaultRise          = 2
	defaultFall          = 2

	// MinCheckTime is the shortest interval or timeout of a check.
	MinCheckTime = 10 * time.Millisecond
	// MaxCheckTime is the longest.
	MaxCheckTime = time.Hour
	maxRiseFall  = 1000
)

// keysOfTypes names the keys that only some types of check use.
var keysOfTypes = []struct {
	keys  []string
	types []CheckType
}{
	{[]string{"path", "tokenFile"}, httpChecks},
	{[]string{"caFile", "serverName", "certFile", "keyFile"}, tlsChecks},
}

func readCheck(v value, s Service) Check {
	entry := v.shorthand(checkSection, "type")
	check := Check{
		CAFile:    entry.get("caFile").file(),
		CertFile:  entry.get("certFile").file(),
		KeyFile:   entry.get("keyFile").file(),
		TokenFile: entry.get("tokenFile").file(),
		Interval:  entry.get("interval").duration(defaultCheckInterval, MinCheckTime, MaxCheckTime),
		Timeout:   entry.get("timeout").duration(defaultCheckTimeout, MinCheckTime, MaxCheckTime),
		Rise:      entry.get("rise").integer(defaultRise, 1, maxRiseFall),
		Fall:      entry.get("fall").integer(defaultFall, 1, maxRiseFall),
	}
	check.Path, _ = parsed(entry.get("path"), ParseCheckPath)
	check.Port, _ = parsed(entry.get("port"), ParsePort)
	check.ServerName, _ = parsed(entry.get("serverName"), ParseHost)

	onAPIServer := check.ReachesAPIServers(s)
	switch kind := entry.get("type"); {
	case kind.off():
		check.Type = CheckNone
	case kind.given():
		check.Type = choice(kind, CheckHTTPS, CheckHTTP, CheckTLS, CheckTCP, CheckNone)
	case onAPIServer:
		check.Type = CheckHTTPS
	case s.Port.IsRange() && check.Port == 0:
		check.Type = CheckNone
	default:
		check.Type = CheckTCP
	}

	if check.Path == "" && check.Type.UsesHTTP() {
		check.Path = DefaultCheckPath
	}
	if check.CAFile == "" && onAPIServer && check.Type.UsesTLS() {
		check.CAFile = KubeadmCA
	}
	// A service whose port is wrong has no default type to judge the keys by.
	if s.Port.First != 0 {
		refuseUnusable(entry, check, s)
	}
	return check
}

// ReachesAPIServers reports whether the check goes to the apiserver's port on every backend of s.
func (c Check) ReachesAPIServers(s Service) bool {
	return !slices.ContainsFunc(c.ports(s), func(port uint16) bool { return port != APIServerPort })
}

// LacksPort reports whether a backend of s has no one port for the check to go to.
func (c Check) LacksPort(s Service) bool { return slices.Contains(c.ports(s), 0) }

func (c Check) ports(s Service) []uint16 {
	if c.Port != 0 {
		return []uint16{c.Port}
	}
	if len(s.Backends) == 0 {
		return []uint16{s.BackendPort}
	}
	ports := make([]uint16, len(s.Backends))
	for i, b := range s.Backends {
		ports[i] = b.Port
	}
	return ports
}

// refuseUnusable finds keys that would have no effect, or cannot work.
func refuseUnusable(entry mapping, check Check, s Service) {
	for _, group := range keysOfTypes {
		for _, key := range group.keys {
			if v := entry.get(key); v.given() && !slices.Contains(group.types, check.Type) {
				v.fail(fmt.Sprintf("a check of type %s does not use this key", check.Type),
					"set the check's type to "+oneOf(group.types)+", or remove the key")
			}
		}
	}
	if entry.get("certFile").given() != entry.get("keyFile").given() {
		entry.fail("certFile and keyFile go together", "set both; one file that holds both can be named twice")
	}
	if check.Type != CheckNone && check.LacksPort(s) && !entry.get("port").given() {
		entry.fail("the backends of a range have no one port to check", "set the check's port")
	}
}

// ParseCheckPath checks that text can be sent as the path of an HTTP request.
func ParseCheckPath(text string) (string, error) {
	_, err := url.ParseRequestURI(text)
	isForeign := func(r rune) bool { return r <= ' ' || r > '~' }
	if err != nil || len(text) > maxPathLength || !strings.HasPrefix(text, "/") || strings.ContainsFunc(text, isForeign) {
		return "", &mistake{quote(text) + " is not the path of a URL", "write one such as /readyz, with a slash first and no spaces"}
	}
	return text, nil
}
