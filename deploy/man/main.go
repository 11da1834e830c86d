// Command man writes a compressed man page for each cpvip command into a
// folder. The pages are dated by SOURCE_DATE_EPOCH, if that is set.
package main

import (
	"bytes"
	"compress/gzip"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/cpvip/cpvip/internal/cli"
	"github.com/cpvip/cpvip/internal/status"
)

func main() {
	log.SetFlags(0)
	time.Local = time.UTC // the library formats the date in the local zone, where it may be another month
	if len(os.Args) != 2 {
		log.Fatal("usage: man FOLDER")
	}
	if err := writePages(cli.Root(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func writePages(cmd *cobra.Command, folder string) error {
	var page bytes.Buffer
	compressed := gzip.NewWriter(&page)
	header := &doc.GenManHeader{Section: "1", Source: "cpvip " + status.Version, Manual: "cpvip manual"}
	cmd.DisableAutoGenTag = true
	if err := doc.GenMan(cmd, header, compressed); err != nil {
		return err
	}
	if err := compressed.Close(); err != nil {
		return err
	}
	name := strings.ReplaceAll(cmd.CommandPath(), " ", "-") + ".1.gz"
	if err := os.WriteFile(filepath.Join(folder, name), page.Bytes(), 0o644); err != nil {
		return err
	}
	for _, sub := range cmd.Commands() {
		if !sub.IsAvailableCommand() {
			continue
		}
		if err := writePages(sub, folder); err != nil {
			return err
		}
	}
	return nil
}
