package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/internal/text"
)

// OK is the result of a check that found nothing.
const OK diag.Severity = "ok"

var worstFirst = []diag.Severity{diag.Failure, diag.Warning, diag.Note, OK}

func rank(s diag.Severity) int { return slices.Index(worstFirst, s) }

// Check is one subject that was examined, with the severity of its worst finding.
type Check struct {
	Name   string        `json:"name"`
	Result diag.Severity `json:"result"`
}

// Report is everything that one run found. Scripts depend on the JSON names.
type Report struct {
	Node   string  `json:"node"`
	Checks []Check `json:"checks"`
	// Findings are sorted, worst first.
	Findings []diag.Finding `json:"findings"`
	// Routing is nil on a LAN.
	Routing *status.Routing `json:"routing,omitempty"`
}

func (r *Report) add(name string, findings []diag.Finding) {
	result := OK
	for _, finding := range findings {
		result = worstFirst[min(rank(result), rank(finding.Severity))]
		if !slices.Contains(r.Findings, finding) {
			r.Findings = append(r.Findings, finding)
		}
	}
	r.Checks = append(r.Checks, Check{name, result})
	slices.SortStableFunc(r.Findings, func(a, b diag.Finding) int { return rank(a.Severity) - rank(b.Severity) })
}

// Count returns how many findings have a severity.
func (r Report) Count(severity diag.Severity) int {
	count := 0
	for _, finding := range r.Findings {
		if finding.Severity == severity {
			count++
		}
	}
	return count
}

// Render formats the report for a terminal.
func (r Report) Render(style text.Style) string {
	const indent = 9
	tones := map[diag.Severity]text.Tone{diag.Failure: text.Bad, diag.Warning: text.Caution, diag.Note: text.Faint}
	page := text.NewPage(style)
	for _, f := range r.Findings {
		page.Item(indent, text.Span{Text: strings.ToUpper(string(f.Severity)), Tone: tones[f.Severity]}, text.Span{Text: f.Code, Tone: text.Strong})
		for _, part := range [][2]string{{"  seen", f.Seen}, {"  why", f.Why}, {"  fix", f.Fix}} {
			page.Item(indent, text.Span{Text: part[0], Tone: text.Faint}, text.Span{Text: text.Line(part[1])})
		}
		page.Gap()
	}

	if r.Routing != nil {
		r.Routing.Render(page, time.Now())
		page.Gap()
	}
	var passed []string
	for _, check := range r.Checks {
		if check.Result == OK {
			passed = append(passed, check.Name)
		}
	}
	if len(passed) > 0 {
		page.Item(indent, text.Span{Text: "OK", Tone: text.Good}, text.Span{Text: strings.Join(passed, ", ")})
	}
	summary := "no problems found on " + text.Line(r.Node)
	if failures, warnings := r.Count(diag.Failure), r.Count(diag.Warning); failures+warnings > 0 {
		summary = fmt.Sprintf("%s and %s on %s", text.Count(failures, "failure"), text.Count(warnings, "warning"), text.Line(r.Node))
	}
	page.Item(indent, text.Span{Text: "Result", Tone: text.Faint}, text.Span{Text: summary, Tone: text.Strong})
	return page.String()
}

// list joins the first few items and counts the rest, so that a finding about a thousand backends stays readable.
func list[Item any](items []Item) string {
	const limit = 5
	var words []string
	for _, item := range items[:min(len(items), limit)] {
		words = append(words, fmt.Sprint(item))
	}
	if len(items) > limit {
		words = append(words, fmt.Sprintf("and %d more", len(items)-limit))
	}
	return strings.Join(words, ", ")
}
