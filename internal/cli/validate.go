package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/doctor"
	"github.com/cpvip/cpvip/internal/text"
)

func (a *app) validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "validate [FILE]",
		GroupID: groupSetUp,
		Short:   "Check the config, offline",
		Long: `Check the config, and list all of its problems with their lines. It needs
no other file and resolves no name, so it works on any machine. Where secretFile
can be read, it checks that too.

With -o json it prints the config with the defaults filled in and no secret.`,
		Args: cobra.MaximumNArgs(1),
	}
	format := addOutputFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		path := a.configPath
		if len(args) == 1 {
			path = args[0]
		}
		c, err := config.Validate(path)
		if err != nil {
			return err
		}
		var findings []diag.Finding
		for _, service := range c.Services {
			findings = append(findings, doctor.ConfigFindings(service)...)
		}
		if c.LacksPeers() {
			findings = append(findings, diag.RoutedWithoutPeers())
		}
		for _, f := range findings {
			fmt.Fprintf(a.Stderr, "warning: %s. %s %s\n", text.Line(f.Seen), f.Why, f.Fix)
		}
		if *format == outputJSON {
			return a.printJSON(c)
		}
		return a.say(summarize(c))
	}
	return cmd
}

// summarize says what was understood, since a file can be valid and still not what was meant.
func summarize(c *config.Config) string {
	lines := []string{fmt.Sprintf("%s is valid (hash %s)", c.Path, c.Hash())}
	for _, s := range c.Services {
		addresses := "every local address"
		if len(s.Addresses) > 0 {
			addresses = strings.Trim(fmt.Sprint(s.Addresses), "[]")
		}
		backends := "the nodes"
		switch {
		case len(s.Backends) > 0:
			backends = s.Backends[0].Address()
		case len(s.Follow) > 0:
			backends = "the backends that " + s.Follow[0] + " or another node lists"
		case s.BackendPort != 0:
			backends += fmt.Sprintf(" on port %d", s.BackendPort)
		}
		if len(s.Backends) > 1 {
			backends += fmt.Sprintf(" and %d more", len(s.Backends)-1)
		}
		lines = append(lines, fmt.Sprintf("  %s: port %s of %s -> %s, check %s", s.Name, s.Port, addresses, backends, s.Check.Type))
	}
	for _, r := range c.BGP.Routers {
		nodes := cmp.Or(strings.Join(r.Nodes, ", "), "every node")
		lines = append(lines, fmt.Sprintf("  BGP: %s (AS %d) -> %s (AS %d)", nodes, r.LocalAS, r.Address, r.AS))
	}
	return strings.Join(lines, "\n")
}
