package text

import (
	"regexp"
	"sync"
)

// Pattern compiles a regular expression at its first use, so that a start that does not need it is not slowed.
func Pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
