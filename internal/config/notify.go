package config

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cpvip/cpvip/internal/yamldoc"
)

const maxNotifyWords = 64

// readNotify takes each word exactly as typed. No message quotes one, since it may be a password.
func (c *Config) readNotify(top mapping) {
	list := top.get("notify")
	if !list.nonEmpty() {
		return
	}
	if !top.get("vip").nonEmpty() {
		list.fail("notify runs when the VIP moves, and there is no vip", "add vip, or remove notify")
	}
	nodes := []*yaml.Node{list.node}
	if list.is(yaml.SequenceNode) {
		nodes = list.node.Content
	}
	if !list.withinLimit(len(nodes), maxNotifyWords) {
		return
	}
	for i, node := range nodes {
		word := value{list.reader, yamldoc.Resolve(node), fmt.Sprintf("notify[%d]", i), node.Line}
		switch {
		case word.node.Kind != yaml.ScalarNode || hasCustomTag(word.node):
			word.fail("this is not one word", `put it in single quotes, since it has a character such as ":", "{" or "!"`)
		case strings.ContainsRune(word.node.Value, 0):
			word.fail("the word has a zero byte", "remove it")
		case i == 0:
			c.Notify = append(c.Notify, readProgram(word, len(nodes) == 1))
		default:
			c.Notify = append(c.Notify, word.node.Value)
		}
	}
}

// readProgram leaves a bare name to be looked up in PATH.
func readProgram(word value, alone bool) string {
	name := word.printable(maxPathLength)
	switch {
	case !word.given():
		word.fail("the program's name is empty", "write the program first, as in [/usr/local/bin/vip-moved, --quiet]")
	case alone && strings.Contains(name, " "):
		word.fail("this is a command line, and no shell splits it into words",
			"write a list with commas, as in [/usr/local/bin/vip-moved, --quiet], or [/bin/sh, -c, 'the line']")
	case strings.Contains(name, "/"):
		return word.file()
	}
	return name
}
