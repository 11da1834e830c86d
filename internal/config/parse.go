package config

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cpvip/cpvip/internal/textfile"
	"github.com/cpvip/cpvip/internal/yamldoc"
)

const (
	formatVersion = 1

	defaultFailoverTime = 500 * time.Millisecond
	minFailoverTime     = 100 * time.Millisecond
	maxFailoverTime     = 10 * time.Minute

	defaultGossipPort = 7640

	writeOne = `write one with "cpvip init --vip ADDRESS --peers A,B,C", or name another with --config`
)

// Load reads and checks the file at path, and opens no other. Its errors are *Error.
func Load(path string) (*Config, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, unreadable(Problem{File: path}, "the file", err, writeOne)
	}
	return parseText(path, text)
}

// Parse is Load for a file's content.
func Parse(path string, data []byte) (*Config, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, unreadable(Problem{File: path}, "the file", err, writeOne)
	}
	return parseText(path, text)
}

// unreadable explains why a file could not be read as text.
func unreadable(problem Problem, what string, err error, fixIfMissing string) *Error {
	reason := err
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		reason = pathErr.Err
	}
	problem.Cause = fmt.Sprintf("cannot read %s: %v", what, reason)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		problem.Fix = fixIfMissing
	case errors.Is(err, fs.ErrPermission) && os.Geteuid() == 0:
		problem.Fix = "give it to root with chown, since the unit and the pod may not read other users' files"
	case errors.Is(err, fs.ErrPermission):
		problem.Fix = "run as root, or as a user who may read it"
	default:
		problem.Fix = "check that the path names the right file, and that it is text of at most 1 MiB"
	}
	return &Error{Problems: []Problem{problem}, readErr: err}
}

func parseText(path string, text []byte) (*Config, error) {
	r := &reader{path: path, asWritten: map[string]string{}}
	file := value{reader: r, line: 1}
	roots, syntaxErr := yamldoc.Parse(text)
	switch {
	case syntaxErr != nil:
		file.line = syntaxErr.Line
		file.fail(syntaxErr.Cause, syntaxErr.Fix)
		return nil, r.problems.orNil()
	case len(roots) == 0:
		file.fail("the file has no settings", writeOne)
		return nil, r.problems.orNil()
	case len(roots) > 1:
		file.line = roots[1].Line
		file.fail("a second YAML document starts here", `remove the "---" before it, or the document`)
	}
	file.node, file.line = roots[0], roots[0].Line

	c := readConfig(file)
	if err := r.problems.orNil(); err != nil {
		c.hideSecretsIn(r.problems.Problems)
		return nil, err
	}
	return c, nil
}

func readConfig(file value) *Config {
	c := &Config{Path: file.path, Version: formatVersion, asWritten: file.asWritten}
	top := file.mapping(topSection)
	if len(top.entries) == 0 && len(file.problems.Problems) > 0 || !readVersion(top.get("version")) {
		return c
	}

	top.get("vip").refuseBlank()
	c.VIPs = distinct(top.get("vip"), MaxVIPs, ParseVIP)
	c.Interface, _ = parsed(top.get("interface"), ParseInterface)
	c.Peers = distinct(top.get("peers"), MaxPeers, c.parsePeer)
	c.readSecretKeys(top)
	c.FailoverTime = top.get("failoverTime").duration(defaultFailoverTime, minFailoverTime, maxFailoverTime)
	c.ConflictCheck = choice(top.get("conflictCheck"), ConflictNeighbor, ConflictTCP)
	c.Steering = choice(top.get("steering"), SteeringAuto, SteeringBPF, SteeringNFTables, SteeringListen)
	c.GossipPort = uint16(top.get("gossipPort").integer(defaultGossipPort, 1, math.MaxUint16-nftablesPortOffset))
	c.readHTTP(top)

	log := top.get("log").shorthand(logSection, "level")
	c.Log.Level = choice(log.get("level"), "info", "debug", "warn", "error")
	c.Log.Format = choice(log.get("format"), "auto", "json", "console")

	c.readServices(top)
	return c
}

// readVersion reports whether the rest of the file can be understood.
func readVersion(v value) bool {
	text, ok := v.text()
	if !ok {
		return true
	}
	version, ok := wholeNumber(strings.TrimLeft(text, "vV"))
	if ok && version > formatVersion {
		// Its other keys are not wrong, merely newer.
		v.problems.Problems = nil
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
	isForeign := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`/:,$"'{}<>`, r) }
	if len(text) > maxAlternativeName || strings.ContainsFunc(text, isForeign) {
		return "", &mistake{quote(text) + " is not the name of an interface", "write one such as eth0, or leave it out to use the one whose subnet holds the VIP"}
	}
	return text, nil
}

func (c *Config) parsePeer(text string) (string, error) {
	if _, port, _ := splitPort(text); port != 0 {
		return "", &mistake{quote(text) + " has a port", "leave it out: gossipPort sets the port between nodes, and backendPort that of the backends"}
	}
	host, err := ParseHost(text)
	if err == nil && c.isVIP(host) {
		return "", &mistake{host + " is the VIP", "list the nodes' own addresses, and choose a VIP that no machine has"}
	}
	return host, err
}

func (c *Config) isVIP(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && slices.Contains(c.VIPs, address)
}
