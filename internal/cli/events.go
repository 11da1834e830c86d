package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/cpvip/cpvip/internal/admin"
	"github.com/cpvip/cpvip/internal/events"
	"github.com/cpvip/cpvip/internal/statedir"
	"github.com/cpvip/cpvip/internal/text"
)

func (a *app) eventsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "events",
		GroupID: groupOperate,
		Short:   "Show what has happened in the cluster",
		Long: `Show what has happened on every node, oldest first, across restarts. Something
that several nodes saw is shown once.

Each node keeps all nodes' events in its state directory. If no daemon answers,
the command reads them from there.`,
		Example: "  cpvip events --since 12h",
		Args:    cobra.NoArgs,
	}
	output := addOutputFlag(cmd)
	since := cmd.Flags().Duration("since", 0, "show only what is newer than this, such as 30m or 12h")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("since") && *since <= 0 {
			return usagef("--since must be more than zero: give a duration such as 12h")
		}
		all, err := a.readEvents(cmd.Context())
		if err != nil {
			return err
		}
		shown := slices.DeleteFunc(append([]events.Event{}, all...), func(e events.Event) bool { return *since > 0 && time.Since(e.Time) > *since })
		if *output == outputJSON {
			return a.printJSON(shown)
		}
		_, err = io.WriteString(a.Stdout, renderEvents(shown))
		return err
	}
	return cmd
}

func (a *app) readEvents(ctx context.Context) ([]events.Event, error) {
	all, daemonErr := admin.SocketClient(a.socketPath).Events(ctx)
	if daemonErr == nil || ctx.Err() != nil || errors.Is(daemonErr, fs.ErrPermission) {
		return all, daemonErr
	}
	var store events.Store
	if err := statedir.Read(a.stateDir, store.Format()); err != nil {
		return nil, fmt.Errorf("%w\nand %w", daemonErr, err)
	}
	fmt.Fprintf(a.Stderr, "note: the daemon does not answer, so these are the events that it saved in %s\n", text.Line(a.stateDir))
	return store.Events(), nil
}

// renderEvents gives each event one line, however long, so that grep finds it whole.
func renderEvents(all []events.Event) string {
	if len(all) == 0 {
		return "no events\n"
	}
	rows := [][]string{{"TIME", "NODE", "EVENT"}}
	for _, e := range all {
		rows = append(rows, []string{e.Time.Local().Format("2006-01-02 15:04:05 MST"), e.Node, e.Message})
	}
	return text.Columns(rows)
}
