package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Error lists all problems of a file, in the order of its lines.
type Error struct {
	Problems []Problem
	// Truncated is set when there were too many problems to list.
	Truncated bool

	// NeedRestart is set if the file is valid, and these keys keep a reload from applying it.
	NeedRestart []string
	readErr     error
}

// Problem is one error in a file, with its fix.
type Problem struct {
	File string `json:"file"`
	// Line is zero when the file could not be read.
	Line int `json:"line"`
	// Key is a path such as "services[0].port", or empty.
	Key   string `json:"key,omitempty"`
	Cause string `json:"cause"`
	Fix   string `json:"fix"`
}

// maxProblems limits the output and the time for a file that is not a config at all.
const maxProblems = 100

func (p Problem) String() string {
	place := p.File
	if p.Line > 0 {
		place += ":" + strconv.Itoa(p.Line)
	}
	if p.Key != "" {
		place += ": " + p.Key
	}
	return fmt.Sprintf("%s: %s\n  fix: %s", place, p.Cause, p.Fix)
}

func (e *Error) Error() string {
	lines := make([]string, 0, len(e.Problems)+1)
	for _, problem := range e.Problems {
		lines = append(lines, problem.String())
	}
	if e.Truncated {
		lines = append(lines, fmt.Sprintf("stopped after %d problems", maxProblems))
	}
	return strings.Join(lines, "\n")
}

// Unwrap returns why the file could not be read, if that is the problem.
func (e *Error) Unwrap() error { return e.readErr }

func (e *Error) add(problem Problem) {
	switch {
	case e.Truncated:
	case len(e.Problems) == maxProblems:
		e.Truncated = true
	default:
		e.Problems = append(e.Problems, problem)
	}
}

// orNil puts the problems in order, and returns nil if there are none.
func (e *Error) orNil() error {
	if len(e.Problems) == 0 {
		return nil
	}
	slices.SortStableFunc(e.Problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return e
}

// mistake is a Problem without its file, line and key.
type mistake struct{ cause, fix string }

func (m *mistake) Error() string { return m.cause + "; " + m.fix }

// maxQuoted is enough for an IPv6 address with a port.
const maxQuoted = 48

// quote shortens and quotes the user's text for a message. Wrong indentation or
// a missing space can join the secret's line to another value, so it stops
// after the word "secret".
func quote(text string) string {
	const word = "secret"
	end := min(len(text), maxQuoted)
	for i := 0; i+len(word) <= end; i++ {
		if strings.EqualFold(text[i:i+len(word)], word) {
			end = i + len(word)
			for end < len(text) && end < i+len("secret_file") && strings.ContainsRune("sSfFiIlLeE_-", rune(text[end])) {
				end++
			}
			break
		}
	}
	if end < len(text) {
		return strconv.Quote(strings.ToValidUTF8(text[:end], "") + "...")
	}
	return strconv.Quote(text)
}

// oneOf returns "a, b or c".
func oneOf[S ~string](words []S) string {
	plain := make([]string, len(words))
	for i, word := range words {
		plain[i] = string(word)
	}
	return english.WordSeries(plain, "or")
}
