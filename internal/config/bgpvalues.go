package config

import (
	"fmt"
	"strings"
)

// ParseAS reads an AS number: 65001, AS65001, or 1.10 in the dotted form of RFC 5396.
func ParseAS(text string) (uint32, error) {
	const transition, last = 23456, 1<<32 - 1
	digits := strings.TrimPrefix(strings.ToLower(text), "as")
	number, ok := parseNumber(digits, 32)
	if before, after, dotted := strings.Cut(digits, "."); dotted {
		high, highOK := parseNumber(before, 16)
		low, lowOK := parseNumber(after, 16)
		if highOK && lowOK && (after[0] == '0' || high < 1000 && len(after) == 3) {
			// A spreadsheet writes 65001 as 65001.0, or as 65.001.
			return 0, &mistake{quote(text) + " could be a dotted AS number or a decimal one", "write it in digits only, such as 65001"}
		}
		number, ok = high<<16|low, highOK && lowOK
	}
	if !ok || number == 0 || number == transition || number == last {
		return 0, &mistake{quote(text) + " is not an AS number that a session can use", "write one such as 65001; 64512 to 65534 are for private use"}
	}
	return number, nil
}

// Community is a standard community (RFC 1997), which has two parts, or a large one (RFC 8092), which has three.
type Community struct {
	Parts [3]uint32
	Large bool
}

var wellKnownCommunities = map[string]string{"noexport": "65535:65281", "noadvertise": "65535:65282", "noexportsubconfed": "65535:65283"}

// ParseCommunity reads 65001:100, 65001:1:100 or a name such as no-export.
func ParseCommunity(text string) (Community, error) {
	parts := strings.Split(text, ":")
	if known, ok := wellKnownCommunities[fold(text)]; ok {
		parts = strings.Split(known, ":")
	}
	c, bits := Community{Large: len(parts) == 3}, 16
	if c.Large {
		bits = 32
	}
	ok := len(parts) == 2 || c.Large
	for i := 0; ok && i < len(parts); i++ {
		c.Parts[i], ok = parseNumber(parts[i], bits)
	}
	if !ok {
		return Community{}, &mistake{quote(text) + " is not a community", `write two numbers up to 65535, as in "65001:100", three for a large one, or no-export`}
	}
	return c, nil
}

func (c Community) String() string {
	if c.Large {
		return fmt.Sprintf("%d:%d:%d", c.Parts[0], c.Parts[1], c.Parts[2])
	}
	return fmt.Sprintf("%d:%d", c.Parts[0], c.Parts[1])
}
