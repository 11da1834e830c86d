// Package cli is the cpvip command line. Each command has a file of its own
// and reaches the outside only through an app, so that it can be tested in-process.
package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cpvip/cpvip/internal/status"
)

// The groups under which help lists the commands.
const (
	groupSetUp   = "set-up"
	groupOperate = "operate"
)

// commands lists every command, in the order that help shows them.
func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		// Setting up.
		a.initCommand(),
		a.validateCommand(),
		a.importCommand(),
		a.manifestCommand(),

		// Operating.
		a.runCommand(),
		a.statusCommand(),
		a.eventsCommand(),
		a.connectionsCommand(),
		a.doctorCommand(),
		a.waitCommand(),
		a.handoverCommand(),
		a.drainCommand(),
		a.undrainCommand(),
		a.forgetCommand(),
		a.reloadCommand(),
		a.restartCommand(),
		a.cleanupCommand(),

		// The rest.
		a.versionCommand(),
		a.completionCommand(),
		a.probeCommand(),
	}
}

// Main runs one command line, without the program's name, and returns the
// exit code. Ending ctx asks the command to stop.
func Main(ctx context.Context, args []string, env Env) int {
	a := &app{Env: env}
	root := a.rootCommand()
	// With a nil slice, cobra would read the process's own arguments.
	root.SetArgs(append([]string{}, args...))

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if !errors.Is(err, errReported) {
		a.printError(err)
	}
	if !a.parsed {
		fmt.Fprintf(a.Stderr, "See '%s --help'.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitCode(err)
}

// Root returns the tree of commands, for generating man pages and completions.
// It does not depend on the machine or the environment.
func Root() *cobra.Command {
	return (&app{Env: ProcessEnv()}).rootCommand()
}

func init() { cobra.EnableCommandSorting = false }

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "cpvip",
		Short: "A highly available endpoint for a Kubernetes control plane",
		Long: `cpvip keeps a virtual address (the VIP) on one healthy node, and balances
the connections that arrive there over the apiservers.

Exit codes: 0 done or healthy, 1 failed or unhealthy, 2 wrong usage or config.`,
		Version:           status.Version,
		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
		PersistentPreRunE: a.finishParsing,
	}
	root.SetIn(a.Stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.SetVersionTemplate("cpvip {{.Version}}\n")
	root.AddGroup(
		&cobra.Group{ID: groupSetUp, Title: "Setting up:"},
		&cobra.Group{ID: groupOperate, Title: "Operating:"},
	)
	a.addGlobalFlags(root)
	root.AddCommand(a.commands()...)
	return root
}
