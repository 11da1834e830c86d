package config

import (
	"math"
	"strconv"
	"strings"
)

// PortRange includes both ends.
type PortRange struct{ First, Last uint16 }

// IsRange reports whether there is more than one port.
func (p PortRange) IsRange() bool { return p.First != p.Last }

// String returns "6443" or "30000-32767".
func (p PortRange) String() string {
	if !p.IsRange() {
		return strconv.Itoa(int(p.First))
	}
	return strconv.Itoa(int(p.First)) + "-" + strconv.Itoa(int(p.Last))
}

// Contains reports whether port is in the range.
func (p PortRange) Contains(port uint16) bool { return p.First <= port && port <= p.Last }

// Overlaps reports whether the ranges have a port in common.
func (p PortRange) Overlaps(other PortRange) bool {
	return p.First <= other.Last && other.First <= p.Last
}

// ParsePort reads a number from 1 to 65535.
func ParsePort(text string) (uint16, error) {
	number, ok := wholeNumber(text)
	if !ok || number < 1 || number > math.MaxUint16 {
		return 0, &mistake{quote(text) + " is not a port", "write a number from 1 to 65535"}
	}
	return uint16(number), nil
}

// ParsePortRange reads "6443" or "30000-32767".
func ParsePortRange(text string) (PortRange, error) {
	if strings.Contains(text, ",") {
		return PortRange{}, &mistake{quote(text) + " is several ports", "write a service for each, or a range such as 30000-32767"}
	}
	firstText, lastText, isRange := strings.Cut(strings.ReplaceAll(text, "\u2013", "-"), "-")
	if !isRange {
		lastText = firstText
	}
	first, firstErr := ParsePort(strings.TrimSpace(firstText))
	last, lastErr := ParsePort(strings.TrimSpace(lastText))
	switch {
	case firstErr != nil || lastErr != nil:
		return PortRange{}, &mistake{quote(text) + " is not a port or a range", "write a number from 1 to 65535, or two such as 30000-32767"}
	case first > last:
		return PortRange{}, &mistake{quote(text) + " ends before it starts", "write " + PortRange{last, first}.String()}
	}
	return PortRange{first, last}, nil
}

// splitPort separates "host:port" or "[v6]:port". The port is zero if there is none.
func splitPort(text string) (host string, port uint16, err error) {
	colon := strings.LastIndexByte(text, ':')
	if colon < 0 || strings.Contains(text, "://") || strings.Count(text, ":") > 1 && !strings.HasSuffix(text[:colon], "]") {
		return text, 0, nil
	}
	if port, err = ParsePort(text[colon+1:]); err != nil {
		err = &mistake{quote(text) + " does not end in a port", "write a number from 1 to 65535 after the colon"}
	}
	return text[:colon], port, err
}
