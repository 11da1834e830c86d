package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/importer"
	"github.com/cpvip/cpvip/internal/text"
)

func (a *app) importCommand() *cobra.Command {
	var (
		nodes  nodeFlags
		preset string
	)
	cmd := &cobra.Command{
		Use:     "import FILE...",
		GroupID: groupSetUp,
		Short:   "Convert HAProxy, keepalived, kube-vip or nginx files",
		Long: `Prints the config that replaces those files, with a new secret. It detects
each format from the content; "-" is standard input. Whatever it drops or
changes is listed on standard error, with file and line: read that list.

It opens no other file, resolves no name and contacts no address.
--vip, --peers and --preset add to what the files say, or override it.`,
		Example: `  umask 077  # the config has a new secret
  cpvip import /etc/haproxy/haproxy.cfg /etc/keepalived/keepalived.conf > cpvip.yaml
  cpvip import /etc/kubernetes/manifests/kube-vip.yaml --peers 192.0.2.11,192.0.2.12 > cpvip.yaml`,
		RunE: func(_ *cobra.Command, paths []string) error { return a.runImport(paths, nodes, preset) },
	}
	nodes.addTo(cmd)
	cmd.Flags().StringVar(&preset, "preset", "", "the `distribution`, if the files do not show it: "+strings.Join(presetNames(), ", "))
	completeWith(cmd, "preset", presetNames()...)
	return cmd
}

func (a *app) runImport(paths []string, nodes nodeFlags, preset string) error {
	if len(paths) == 0 {
		return usagef("name the files to import: haproxy.cfg, keepalived.conf, a kube-vip manifest or nginx.conf")
	}
	vips, peers, err := nodes.parse()
	if err != nil {
		return err
	}
	options := importer.Options{VIPs: vips, Peers: peers}
	if preset != "" {
		if options.Preset, err = findPreset(preset); err != nil {
			return err
		}
	}
	files := make([]importer.File, len(paths))
	for i, path := range paths {
		if files[i], err = a.readSource(path); errors.Is(err, text.ErrNotText) {
			return usagef("%w; %s", err, text.NotTextFix(path))
		} else if err != nil {
			return usageError{err}
		}
	}

	content, notes, err := importer.Import(files, options)
	for _, note := range notes {
		fmt.Fprintln(a.Stderr, note)
	}
	if err != nil {
		return usageError{err}
	}
	_, err = fmt.Fprint(a.Stdout, content)
	return err
}

// findPreset returns a distribution. Its error also offers the caller's other presets.
func findPreset(name string, others ...string) (config.Preset, error) {
	i := slices.Index(presetNames(), strings.ToLower(name))
	if i < 0 {
		return config.Preset{}, usagef("--preset: %q is unknown; use one of %s", name, strings.Join(append(presetNames(), others...), ", "))
	}
	return config.Presets[i], nil
}

func (a *app) readSource(path string) (importer.File, error) {
	if path == "-" {
		const name = "stdin"
		content, err := text.ReadFrom(a.Stdin, name)
		return importer.File{Name: name, Text: string(content)}, err
	}
	content, err := text.ReadFile(path)
	return importer.File{Name: path, Text: string(content)}, err
}
