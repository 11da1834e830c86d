package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cpvip/cpvip/internal/admin"
)

// reloadResult is what `cpvip reload -o json` prints.
type reloadResult struct {
	// Result is "reloaded", "needs-restart" or "refused".
	Result string `json:"result"`
	// Changed has the keys that were applied.
	Changed      []string `json:"changed"`
	NeedsRestart []string `json:"needsRestart"`
	Error        string   `json:"error,omitempty"`
}

func (a *app) reloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reload",
		GroupID: groupOperate,
		Short:   "Reload the config of this node's daemon",
		Long: `Make this node's daemon reread the file that it was started with, and print
what changed. No connection is lost, and the VIP stays where it is.

If the file has an error, or a change that needs a restart, none of it is
applied: the daemon keeps its current config, and the command exits 2.
With -o json, "result" and "needsRestart" tell those two apart.`,
		Args: cobra.NoArgs,
	}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), controlTimeout)
		defer cancel()
		reloaded, err := admin.SocketClient(a.socketPath).Reload(ctx)
		result := reloadResult{Result: "reloaded", Changed: append([]string{}, reloaded.Keys...), NeedsRestart: append([]string{}, reloaded.NeedRestart...)}
		if refused, ok := errors.AsType[*admin.RefusedError](err); ok {
			result.Result, result.Error = "refused", refused.Reason
			if len(reloaded.NeedRestart) > 0 {
				result.Result = "needs-restart"
			}
			if refused.BadConfig {
				err = usagef("the reload was refused, and the old config is still in use:\n%w", err)
			}
		} else if err != nil {
			return err
		}
		switch {
		case *output == outputJSON:
			return errors.Join(err, a.printJSON(result))
		case err != nil:
			return err
		case len(reloaded.Changes) == 0:
			return a.say("reloaded: nothing changed")
		}
		return a.say("reloaded:\n  " + strings.Join(reloaded.Changes, "\n  "))
	}
	return cmd
}
