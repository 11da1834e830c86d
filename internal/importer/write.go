package importer

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cpvip/cpvip/internal/config"
)

// maxHeaderNotes keeps the comment at the top of the config short.
const maxHeaderNotes = 20

// The keys that the importer writes, in the order of docs/configuration.md.
type (
	configYAML struct {
		VIP       oneOrList[string] `yaml:"vip,omitempty,flow"`
		Interface string            `yaml:"interface,omitempty"`
		Peers     []string          `yaml:"peers,omitempty,flow"`
		Secret    string            `yaml:"secret,omitempty"`
		Services  []serviceYAML     `yaml:"services,omitempty"`
		Notify    []string          `yaml:"notify,omitempty"`
		Routing   routingYAML       `yaml:",inline"`
	}
	serviceYAML struct {
		Name           string                `yaml:"name"`
		Port           yaml.Node             `yaml:"port"`
		Address        oneOrList[netip.Addr] `yaml:"address,omitempty,flow"`
		Backends       []backendYAML         `yaml:"backends,omitempty"`
		BackendPort    uint16                `yaml:"backendPort,omitempty"`
		Balance        config.Balance        `yaml:"balance,omitempty"`
		ProxyProtocol  string                `yaml:"proxyProtocol,omitempty"`
		IdleTimeout    durationYAML          `yaml:"idleTimeout,omitempty"`
		MaxConnections int                   `yaml:"maxConnections,omitempty"`
		Check          checkYAML             `yaml:"check"`
	}
	checkYAML struct {
		Type       config.CheckType `yaml:"type"`
		Path       string           `yaml:"path,omitempty"`
		Port       uint16           `yaml:"port,omitempty"`
		CAFile     string           `yaml:"caFile,omitempty"`
		ServerName string           `yaml:"serverName,omitempty"`
		CertFile   string           `yaml:"certFile,omitempty"`
		KeyFile    string           `yaml:"keyFile,omitempty"`
		Interval   durationYAML     `yaml:"interval,omitempty"`
		Timeout    durationYAML     `yaml:"timeout,omitempty"`
		Rise       int              `yaml:"rise,omitempty"`
		Fall       int              `yaml:"fall,omitempty"`
	}
)

// write returns the config as YAML. A comment at its top repeats what was not
// imported, for those who read the file later.
func (p plan) write(notes []Note) (string, error) {
	file := configYAML{VIP: p.vipsWithPrefixes(), Interface: p.device, Peers: p.peers, Notify: p.notify, Routing: p.routing}
	if len(p.vips) > 0 {
		file.Secret = string(config.NewSecret())
	}
	for _, s := range p.services {
		file.Services = append(file.Services, newServiceYAML(s))
	}
	var root yaml.Node
	if err := root.Encode(file); err != nil {
		return "", err
	}
	root.HeadComment = "Written by cpvip import. Copy this one file to /etc/cpvip/cpvip.yaml on every node, with mode 0600."
	for _, note := range notes[:min(len(notes), maxHeaderNotes)] {
		if note.Level == NotImported {
			root.HeadComment += "\n# " + note.String()
		}
	}

	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&root), encoder.Close())
	return text.String(), err
}

func newServiceYAML(s config.Service) serviceYAML {
	c := s.Check
	out := serviceYAML{
		Name: s.Name, Address: s.Addresses, Balance: s.Balance, IdleTimeout: durationYAML(s.IdleTimeout), MaxConnections: s.MaxConnections,
		// A node with no tag is not quoted, whether it is a number or a range.
		Port: yaml.Node{Kind: yaml.ScalarNode, Value: s.Port.String()},
		Check: checkYAML{
			Type: c.Type, Path: c.Path, Port: c.Port, CAFile: c.CAFile, ServerName: c.ServerName, CertFile: c.CertFile, KeyFile: c.KeyFile,
			Interval: durationYAML(c.Interval), Timeout: durationYAML(c.Timeout), Rise: c.Rise, Fall: c.Fall,
		},
	}
	for _, b := range s.Backends {
		out.Backends = append(out.Backends, backendYAML(b))
	}
	if s.BackendPort != s.Port.First {
		out.BackendPort = s.BackendPort
	}
	if s.ProxyProtocol != 0 {
		out.ProxyProtocol = fmt.Sprint("v", s.ProxyProtocol)
	}
	return out
}

// oneOrList is written without brackets when it has one value.
type oneOrList[T any] []T

func (l oneOrList[T]) MarshalYAML() (any, error) {
	if len(l) == 1 {
		return l[0], nil
	}
	return []T(l), nil
}

type durationYAML time.Duration

func (d durationYAML) MarshalYAML() (any, error) { return config.FormatDuration(time.Duration(d)), nil }

// backendYAML is written as its address alone, unless it has a weight or is a backup.
type backendYAML config.Backend

func (b backendYAML) MarshalYAML() (any, error) {
	entry := struct {
		Address string `yaml:"address"`
		Weight  int    `yaml:"weight,omitempty"`
		Backup  bool   `yaml:"backup,omitempty"`
	}{Address: config.Backend(b).Address(), Backup: b.Backup}
	if b.Weight != 1 {
		entry.Weight = b.Weight
	} else if !b.Backup {
		return entry.Address, nil
	}
	var node yaml.Node
	err := node.Encode(entry)
	node.Style = yaml.FlowStyle
	return &node, err
}
