package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A key is declared once, by the tags of its field in config.go. Parsing,
// suggestions for typos, the JSON form, the diff for a reload and the hashes
// all follow from them.
//
//	key:"name,option,..."  the name in the file, and any of the options below
//	default:"2"            for a number, a duration, a bool or plain text
//	min:"1" max:"1000"     the range of a number or a duration; max also limits the bytes of text
//	oneof:"a b c"          the choices; the first is the default, and an int field gets the index
//	as:"file"              the syntax: file, port, host, interface, urlPath or asn
//	zero:"never"           a duration that can be switched off, and the word that shows it
//	only:"tls"             the types of check that use the key: http, tls or tlsOrHTTP
//	aka:"nodes members"    other tools' names for it, in lower case, for suggestions
type key struct {
	name string
	// path is how the docs write it, as in "services[].check.rise".
	path    string
	options []option
	field   reflect.StructField
}

type option string

const (
	// needsRestart keys cannot change in a reload.
	needsRestart option = "restart"
	// perNode keys may differ between nodes, so SharedHash leaves them out.
	perNode option = "pernode"
	// unhashed keys are in neither hash.
	unhashed option = "unhashed"
	// private keys may hold a password, so a diff does not show their values.
	private option = "private"
	// omitEmpty keys are left out of the JSON form when they are not set.
	omitEmpty option = "omitempty"
	// shorthand marks the key that a single value stands for: "log: debug" sets log.level.
	shorthand option = "shorthand"
	// custom keys depend on others or have their own syntax. The function that reads their section parses them.
	custom option = "custom"
)

func (k key) has(o option) bool { return slices.Contains(k.options, o) }

func (k key) tag(name string) string { return k.field.Tag.Get(name) }

// section is a mapping of the file: a struct whose fields have key tags.
type section struct {
	structType reflect.Type
	// prefix is the start of its keys' paths.
	prefix string
	keys   []key
}

// sections has the top level first.
var sections = declareSections(reflect.TypeFor[Config](), "")

// declareSections reads the tags of a struct and of those inside it.
func declareSections(t reflect.Type, prefix string) []section {
	own := section{structType: t, prefix: prefix}
	var nested []section
	for field := range t.Fields() {
		words := strings.Split(field.Tag.Get("key"), ",")
		if words[0] == "" {
			continue
		}
		k := key{name: words[0], path: prefix + words[0], field: field}
		for _, word := range words[1:] {
			if !slices.Contains([]option{needsRestart, perNode, unhashed, private, omitEmpty, shorthand, custom}, option(word)) {
				panic(fmt.Sprintf("config key %s has the unknown option %q", k.path, word))
			}
			k.options = append(k.options, option(word))
		}
		own.keys = append(own.keys, k)
		if field.Type.Kind() == reflect.Struct {
			nested = append(nested, declareSections(field.Type, k.path+".")...)
		} else if field.Type.Kind() == reflect.Slice && field.Type.Elem().Kind() == reflect.Struct {
			nested = append(nested, declareSections(field.Type.Elem(), k.path+"[].")...)
		}
	}
	if len(own.keys) == 0 {
		return nil
	}
	return append([]section{own}, nested...)
}

// sectionOf returns the section that a type declares, if it declares one.
func sectionOf(t reflect.Type) (section, bool) {
	for _, s := range sections {
		if s.structType == t {
			return s, true
		}
	}
	return section{}, false
}

func (s section) names() []string {
	names := make([]string, len(s.keys))
	for i, k := range s.keys {
		names[i] = k.name
	}
	return names
}
