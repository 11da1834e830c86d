// Package importer turns HAProxy, keepalived, kube-vip and nginx files into a
// cpvip config, with a note for every line that it does not carry over.
//
// The reader of each format adds what it finds to one setup. The setup is then
// converted to cpvip's services, written as YAML, and checked by package config.
// Nothing here opens a file, resolves a name or reads the environment.
package importer

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/text"
)

// File is an input file, already decoded to UTF-8.
type File struct {
	Name string
	Text string
}

// Options add to what the files say, or override it.
type Options struct {
	// VIPs are as config.ParseVIPPrefix returns them.
	VIPs  []netip.Prefix
	Peers []string
	// Preset is the Kubernetes distribution. If it has no name, the files decide.
	Preset config.Preset
}

// Import returns a config that package config accepts. The notes come with an
// error too, since they often explain it.
func Import(files []File, options Options) (configText string, _ []Note, err error) {
	s := &setup{notes: notes{seen: map[Note]bool{}}, distributions: map[string]place{}}
	if err = s.read(files); err == nil {
		configText, err = s.convert(options)
	}
	return configText, s.notes.sorted(), err
}

// source is a file, or a file that is embedded in a manifest.
type source struct {
	// start is the place just before its first line.
	start place
	text  string
}

// format is a kind of file. All files of one kind are read together, since
// one may define what another names.
type format struct {
	name    string
	pattern func() *regexp.Regexp
	read    func(*setup, []source) error
}

var formats = []format{
	{"keepalived", text.Pattern(`(?im)^[ \t]*(@\S+[ \t]+)?(global_defs|vrrp_(instance|script|sync_group)|virtual_server(_group)?)\b`), readKeepalived},
	{"HAProxy", text.Pattern(`(?im)^[ \t]*(global|defaults|(defaults|frontend|backend|bind|listen[ \t]+\S+)[ \t]+[^\s;{}#][^;#\n]*)[ \t]*(#.*)?$`), readHAProxy},
	{"nginx", text.Pattern(`(?im)^([^#\n]*[;}])?[ \t]*(stream|http|events|server|upstream\s+[^\s{]+)\s*(#.*\s*)?\{([^{%]|$)`), readNginx},
}

// formatsOf returns the formats that a text looks like.
func formatsOf(text string) []format {
	return slices.DeleteFunc(slices.Clone(formats), func(f format) bool { return !f.pattern().MatchString(text) })
}

func (s *setup) read(files []File) error {
	var plain []source
	m := manifests{setup: s, releases: map[string]*helmRelease{}}
	for _, file := range files {
		src := source{place{file: file.Name}, file.Text}
		if !isYAML(src.text) {
			plain = append(plain, src)
		} else if err := m.readFile(src); err != nil {
			return err
		}
	}
	if err := m.readReleases(); err != nil {
		return err
	}
	plain = append(plain, m.embedded...)

	byFormat := map[string][]source{}
	for _, src := range plain {
		switch matches := formatsOf(src.text); len(matches) {
		case 0:
			return fmt.Errorf("%s: this is not a haproxy.cfg, a keepalived.conf, an nginx config, or kube-vip's manifest, Helm values or config file; check the path", src.start)
		case 1:
			byFormat[matches[0].name] = append(byFormat[matches[0].name], src)
		default:
			return fmt.Errorf("%s: this has parts of both %s and %s; give each as a file of its own", src.start, matches[0].name, matches[1].name)
		}
	}
	var errs []error
	for _, f := range formats {
		errs = append(errs, f.read(s, byFormat[f.name]))
	}
	return errors.Join(errs...)
}

// lines yields each line with its place.
func (src source) lines(yield func(place, string) bool) {
	at := src.start
	for line := range strings.Lines(src.text) {
		at.line++
		if !yield(at, strings.TrimSuffix(line, "\n")) {
			return
		}
	}
}
