package cli

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/cpvip/cpvip/internal/admin"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/internal/text"
)

func (a *app) connectionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "connections",
		GroupID: groupOperate,
		Short:   "Show who is connected",
		Long: `Show the open connections of the whole cluster, from any node, oldest first.
SOURCE is the address and port that the backend sees. SENT went to the backend,
and RECEIVED came from it.

For connections that have ended, set log.connections in the config.`,
		Example: `  cpvip connections --client 192.0.2.0/24 --backend cp2
  cpvip connections -o json | jq -r '.[].client'`,
		Args: cobra.NoArgs,
	}
	output := addOutputFlag(cmd)
	client := cmd.Flags().String("client", "", "only from this `address`, ADDRESS:PORT or subnet")
	service := cmd.Flags().String("service", "", "only of the service with this `name`")
	backend := cmd.Flags().String("backend", "", "only to this `host` (a name or an address) or HOST:PORT")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		for _, name := range []string{"client", "service", "backend"} {
			if flag := cmd.Flag(name); flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
				return usagef("--%s is empty: give a value, or leave the flag out", name)
			}
		}
		filter, err := parseFilter(strings.TrimSpace(*client), strings.TrimSpace(*service), strings.TrimSpace(*backend))
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), controlTimeout)
		defer cancel()
		connections, notes, err := admin.SocketClient(a.socketPath).Connections(ctx, filter)
		if err != nil {
			return err
		}
		for _, note := range notes {
			fmt.Fprintln(a.Stderr, "note:", text.Line(note))
		}
		if *output == outputJSON {
			return a.printJSON(append([]status.Connection{}, connections...))
		}
		_, err = io.WriteString(a.Stdout, renderConnections(connections, time.Now()))
		return err
	}
	return cmd
}

func parseFilter(client, service, backend string) (filter status.ConnectionFilter, err error) {
	filter.Service = service
	if backend != "" {
		parsed, err := config.ParseBackend(backend)
		if err != nil {
			return filter, usagef("--backend: %w", err)
		}
		filter.Backend, filter.BackendPort = parsed.Host, parsed.Port
	}
	if prefix, err := netip.ParsePrefix(client); err == nil || client == "" {
		filter.Client = prefix
		return filter, nil
	}
	parsed, err := config.ParseBackend(client)
	address, addressErr := netip.ParseAddr(parsed.Host)
	if err != nil || addressErr != nil {
		return filter, usagef("--client: %q is not an address; write one such as 192.0.2.50, 192.0.2.50:41234 or 192.0.2.0/24", client)
	}
	filter.Client, filter.ClientPort = netip.PrefixFrom(address, address.BitLen()), parsed.Port
	return filter, nil
}

func renderConnections(connections []status.Connection, now time.Time) string {
	if len(connections) == 0 {
		return "no connections\n"
	}
	rows := [][]string{{"CLIENT", "SERVICE", "BACKEND", "SOURCE", "AGE", "SENT", "RECEIVED"}}
	for _, c := range connections {
		backend, source := "-", "-"
		if c.Backend.IsValid() {
			backend, source = c.Backend.String(), c.Source.String()
		}
		rows = append(rows, []string{c.Client.String(), c.Service, backend, source, text.Age(now.Sub(c.Since)), humanize.IBytes(c.BytesSent), humanize.IBytes(c.BytesReceived)})
	}
	return text.Columns(rows)
}
