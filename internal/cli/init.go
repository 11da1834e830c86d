package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cpvip/cpvip/internal/config"
)

// workerPreset is not a distribution, so only init has it.
const workerPreset = "worker"

type initFlags struct {
	nodes                    nodeFlags
	port, preset, secretFile string
	follow                   []string
}

func (a *app) initCommand() *cobra.Command {
	var flags initFlags
	cmd := &cobra.Command{
		Use:     "init --vip ADDRESS [--peers A,B,C]",
		GroupID: groupSetUp,
		Short:   "Print a config with a new secret",
		Long: `Prints a commented config with a new secret. Run it once and copy the result
to every node: nodes with different secrets cannot talk to each other.

With --secret-file, the config names that file, which you make. With --preset
worker, it is for a worker's local balancer. Both print the same text every time.`,
		Example: `  (umask 077; cpvip init --vip 192.0.2.100 --peers 192.0.2.11,192.0.2.12 > cpvip.yaml)
  cpvip init --vip 192.0.2.100 --secret-file /etc/cpvip/secret
  cpvip init --preset worker --follow 192.0.2.11,192.0.2.12`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("secret-file") && strings.TrimSpace(flags.secretFile) == "" {
				return usagef("--secret-file is empty; give it a path, or leave it out")
			}
			starter, err := flags.parse()
			if err != nil {
				return err
			}
			text, err := writeStarter(starter)
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(a.Stdout, text)
			return err
		},
	}
	presets := append(presetNames(), workerPreset)
	flags.nodes.addTo(cmd)
	cmd.Flags().StringVar(&flags.port, "port", fmt.Sprint(config.APIServerPort), "the API's `port` on the VIP or the worker; the backends stay on 6443")
	cmd.Flags().StringVar(&flags.preset, "preset", presets[0], "the `kind` of node: "+strings.Join(presets, ", "))
	cmd.Flags().StringVar(&flags.secretFile, "secret-file", "", "name this `file` in place of a new secret")
	cmd.Flags().StringArrayVar(&flags.follow, "follow", nil, "for a worker, the `addresses` or names of control-plane nodes, separated by commas")
	completeWith(cmd, "preset", presets...)
	return cmd
}

func presetNames() (names []string) {
	for _, preset := range config.Presets {
		names = append(names, preset.Name)
	}
	return names
}

func (f initFlags) parse() (s config.Starter, err error) {
	if s.VIPs, s.Peers, err = f.nodes.parse(); err != nil {
		return s, err
	}
	if s.Follow, err = parseListFlag("--follow", f.follow, config.ParseFollow); err != nil {
		return s, err
	}
	if s.Port, err = config.ParsePort(f.port); err != nil {
		return s, usagef("--port: %w", err)
	}
	s.SecretFile = f.secretFile
	switch worker := strings.EqualFold(f.preset, workerPreset); {
	case worker && (len(s.VIPs)+len(s.Peers) > 0 || s.SecretFile != ""):
		err = usagef("a worker has no VIP, peers or secret; give only --follow")
	case worker && len(s.Follow) == 0:
		err = usagef("--follow is missing; give the addresses of the control-plane nodes")
	case worker:
	case len(s.Follow) > 0:
		err = usagef("--follow is for a worker; add --preset worker, or leave it out")
	case len(s.VIPs) == 0:
		err = usagef("--vip is missing; give a free address in the nodes' subnet")
	default:
		s.Preset, err = findPreset(f.preset, workerPreset)
	}
	return s, err
}

func writeStarter(starter config.Starter) (string, error) {
	text, err := starter.Write()
	if err != nil {
		return "", err
	}
	// Valid flags can still conflict with each other. The error leaves out line
	// numbers, because the user has not seen the file.
	_, err = config.Parse("", []byte(text))
	if refused, ok := errors.AsType[*config.Error](err); ok {
		return "", usagef("%s; %s", refused.Problems[0].Cause, refused.Problems[0].Fix)
	}
	return text, err
}
