package text

import (
	"strings"
	"text/tabwriter"
)

// Columns aligns rows, each on one line whatever the terminal's width. Every cell goes through Line.
func Columns(rows [][]string) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Line(cell)
		}
		_, _ = table.Write([]byte(strings.Join(cells, "\t") + "\n")) // a Builder does not fail
	}
	_ = table.Flush()
	return out.String()
}
