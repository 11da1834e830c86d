package importer

import (
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cpvip/cpvip/internal/text"
	"github.com/cpvip/cpvip/internal/yamldoc"
)

var (
	manifestPattern = text.Pattern(`(?m)^[ {-]*"?(apiVersion|kind)"? *:`)
	// kubeVIPPattern finds the keys of kube-vip's Helm values and config file, which have no kind.
	kubeVIPPattern = text.Pattern(`(?im)^config *:|(^|[{,])[ -]*["']?((cp|svc|lb)_enable|vip_\w+|` + strings.Join(kubeVIPFileKeys, "|") + `)["']? *:`)
)

func isYAML(text string) bool {
	return manifestPattern().MatchString(text) || kubeVIPPattern().MatchString(text) && len(formatsOf(text)) == 0
}

// manifests searches YAML files of any kind for kube-vip's settings, and for
// whole files that a ConfigMap or a cluster template holds as text.
type manifests struct {
	*setup
	// found counts kube-vip's containers, Helm values and config files.
	found int
	// embedded are the files of the other formats.
	embedded []source
	// releases are keyed by name, or by place if they have none.
	releases map[string]*helmRelease
}

func (m *manifests) readFile(src source) error {
	before := m.found + len(m.embedded)
	m.findDistribution(src.start, src.start.file)
	if err := m.read(src); err != nil {
		return err
	}
	if m.found+len(m.embedded) == before {
		return src.start.errorf("this file has no kube-vip container, Helm values or config; if it runs HAProxy, keepalived or nginx, name that program's own file")
	}
	return nil
}

func (m *manifests) read(src source) error {
	roots, err := parseYAML(src)
	if err != nil {
		return err
	}
	for _, root := range roots {
		yamldoc.Walk(root, func(node *yaml.Node) { m.findDistribution(src.start.plus(node.Line), node.Value) })
		if src.start.line == 0 && (isHelmValues(root) || field(field(root, "config"), "address").Kind != 0) {
			// Files of values are merged, as by several "helm -f".
			err = m.addValues(m.release(""), chartValues, root, src.start)
		} else {
			err = m.search(root, src.start)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func parseYAML(src source) ([]*yaml.Node, error) {
	roots, err := yamldoc.Parse([]byte(src.text))
	if err != nil {
		return nil, src.start.plus(err.Line).errorf("%s; %s", err.Cause, err.Fix)
	}
	return roots, nil
}

// search does not follow aliases, because it visits their anchors anyway.
func (m *manifests) search(node *yaml.Node, start place) error {
	switch {
	case node.Kind == yaml.AliasNode:
		return nil
	case node.Kind == yaml.ScalarNode && node.Style&yaml.LiteralStyle != 0:
		return m.searchText(source{start.plus(node.Line), node.Value}, start.line == 0)
	case isHelmChart(node):
		return m.readHelmChart(node, start)
	case isHelmValues(node):
		return m.addValues(m.release(start.plus(node.Line).String()), chartValues, node, start)
	case isKubeVIPContainer(node):
		return m.readSettings(node, start, m.containerSettings)
	case isKubeVIPFile(node):
		return m.readSettings(node, start, fileSettings)
	}
	before := m.found
	for _, child := range node.Content {
		if err := m.search(child, start); err != nil {
			return err
		}
	}
	if m.found > before {
		// Flux, Argo CD and others have these beside the values.
		m.noteSettingsElsewhere(node, start, "valuesFrom", "valueFiles", "parameters", "set")
	}
	return nil
}

// searchText reads a file that is embedded as text. YAML is followed one level deep.
func (m *manifests) searchText(inner source, followYAML bool) error {
	switch {
	case !isYAML(inner.text):
		if len(formatsOf(inner.text)) == 1 {
			m.embedded = append(m.embedded, inner)
		}
	case followYAML && strings.Contains(inner.text, "kube-vip"):
		return m.read(inner)
	case followYAML && kubeVIPPattern().MatchString(inner.text):
		// Any program's text may look like this, so it need not be valid YAML.
		if _, err := parseYAML(inner); err == nil {
			return m.read(inner)
		}
	}
	return nil
}

func (m *manifests) readSettings(node *yaml.Node, start place, read func(*yaml.Node, place) *directive) error {
	m.found++
	if err := refuseStrayBytes(node, start); err != nil {
		return err
	}
	return m.readKubeVIP(read(node, start))
}

func (s *setup) noteSettingsElsewhere(node *yaml.Node, start place, keys ...string) {
	for _, key := range keys {
		if value := field(node, key); len(value.Content) > 0 {
			s.notes.add(Warning, start.plus(value.Line), "%s: these settings are not read; if they are for the control plane, copy them into this file", key)
		}
	}
}

func refuseStrayBytes(container *yaml.Node, start place) (err error) {
	yamldoc.Walk(container, func(node *yaml.Node) {
		if line := yamldoc.StrayByteLine(yamldoc.Resolve(node)); line > 0 && err == nil {
			err = start.plus(line).strayByteError()
		}
	})
	return err
}

// field returns a mapping's value for a key, or an empty node.
func field(mapping *yaml.Node, key string) *yaml.Node {
	for _, entry := range yamldoc.Entries(mapping) {
		if strings.EqualFold(entry.Key.Value, key) {
			return entry.Value
		}
	}
	return &yaml.Node{}
}
