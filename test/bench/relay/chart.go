package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cpvip/cpvip/test/internal/stats"
)

// The chart's layout, in pixels.
const (
	panelWidth, panelHeight = 440, 150
	labelWidth, barWidth    = 125, 250
	rowHeight               = 23
)

const chartStyle = `<style>
text{font:13px sans-serif;fill:#1f2328}.title{font-weight:600}.note{fill:#59636e;font-size:11px}
.page{fill:#fff}.peer{fill:#afb8c1}.ours{fill:#0969da}line{stroke:#1f2328}
@media(prefers-color-scheme:dark){text{fill:#e6edf3}.note{fill:#9198a1}.page{fill:#0d1117}.peer{fill:#59636e}.ours{fill:#4493f8}line{stroke:#e6edf3}}
</style>
`

// panel is one bar for each proxy, with a line over the interquartile range.
type panel struct {
	title  string
	more   bool
	values func(proxy string) []float64
}

func (r *results) chart() string {
	var panels []panel
	for _, m := range []metric{downloadRate, mixedLatency, roundTripCPU, medianLatency, connectionCPU} {
		panels = append(panels, panel{m.title, m.more, func(proxy string) []float64 { return r.values(m, proxy) }})
	}
	panels = append(panels, panel{"Idle connection, bytes of process memory", false, func(proxy string) []float64 { return []float64{r.idle[proxy].resident} }})

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" role="img"><title>cpvip beside HAProxy and nginx</title>`+"\n", 2*panelWidth, len(panels)/2*panelHeight)
	svg.WriteString(chartStyle + `<rect class="page" width="100%" height="100%"/>` + "\n")
	for i, p := range panels {
		fmt.Fprintf(&svg, `<g transform="translate(%d %d)">`+"\n", i%2*panelWidth, i/2*panelHeight)
		p.draw(&svg, append(slices.Clone(allPeers), cpvip))
		svg.WriteString("</g>\n")
	}
	return svg.String() + "</svg>\n"
}

func (p panel) draw(svg *strings.Builder, proxies []string) {
	better := "less"
	if p.more {
		better = "more"
	}
	fmt.Fprintf(svg, `<text class="title" x="16" y="24">%s</text><text class="note" x="16" y="39">%s is better</text>`+"\n", p.title, better)
	var longest float64
	for _, proxy := range proxies {
		longest = max(longest, stats.Quantile(p.values(proxy), 0.75))
	}
	for i, proxy := range proxies {
		values, y, class := p.values(proxy), 48+i*rowHeight, "peer"
		x := func(q float64) float64 { return labelWidth + stats.Quantile(values, q)/longest*barWidth }
		if proxy == cpvip {
			class = "ours"
		}
		fmt.Fprintf(svg, `<text x="16" y="%d">%s</text>`, y+13, proxy)
		fmt.Fprintf(svg, `<rect class="%s" x="%d" y="%d" width="%.1f" height="17"/>`, class, labelWidth, y, x(0.5)-labelWidth)
		fmt.Fprintf(svg, `<line x1="%.1f" x2="%.1f" y1="%[3]d" y2="%[3]d"/>`, x(0.25), x(0.75), y+9)
		fmt.Fprintf(svg, `<text x="%.1f" y="%d">%s</text>`+"\n", x(0.75)+6, y+13, number(stats.Median(values)))
	}
}
