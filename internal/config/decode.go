package config

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// decode reads v into the fields of a section's struct, as their tags say. It
// returns the mapping, from which the caller reads the custom keys.
func decode[T any](v value, into *T) mapping { return v.decodeSection(reflect.ValueOf(into).Elem()) }

func (v value) decodeSection(into reflect.Value) mapping {
	s, _ := sectionOf(into.Type())
	m := v.mapping(s)
	for _, k := range s.keys {
		if !k.has(custom) {
			field := into.FieldByIndex(k.field.Index)
			if _, nested := sectionOf(field.Type()); nested {
				m.get(k.name).decodeSection(field)
			} else {
				field.Set(reflect.ValueOf(k.read(m.get(k.name))).Convert(field.Type()))
			}
		}
	}
	return m
}

// syntaxes are the values of the "as" tag.
var syntaxes = map[string]func(value) any{
	"file":      func(v value) any { return v.file() },
	"port":      parsedBy(ParsePort),
	"host":      parsedBy(ParseHost),
	"interface": parsedBy(ParseInterface),
	"urlPath":   parsedBy(ParseCheckPath),
	"asn":       parsedBy(ParseAS),
}

func parsedBy[T any](parse func(string) (T, error)) func(value) any {
	return func(v value) any {
		result, _ := parsed(v, parse)
		return result
	}
}

// read returns the key's value or its default, in a type that converts to its field's.
func (k key) read(v value) any {
	switch kind := k.field.Type.Kind(); {
	case syntaxes[k.tag("as")] != nil:
		return syntaxes[k.tag("as")](v)
	case k.tag("as") != "":
		panic(fmt.Sprintf("config key %s has the unknown syntax %q", k.path, k.tag("as")))
	case k.tag("oneof") != "" && kind == reflect.Int:
		return slices.Index(k.choices(), choice(v, k.choices()...))
	case k.tag("oneof") != "":
		return choice(v, k.choices()...)
	case k.field.Type == reflect.TypeFor[time.Duration]():
		return v.duration(k.duration("default", 0), k.duration("min", 0), k.duration("max", math.MaxInt64), k.tag("zero"))
	case kind == reflect.Bool:
		return v.boolean(k.tag("default") == "true")
	case kind == reflect.Int:
		return v.integer(k.integer("default", 0), k.integer("min", 0), k.integer("max", math.MaxInt32))
	case kind == reflect.Uint16:
		return v.integer(k.integer("default", 0), k.integer("min", 0), k.integer("max", math.MaxUint16))
	case kind == reflect.String:
		return cmp.Or(v.printable(k.integer("max", maxPathLength)), k.tag("default"))
	}
	panic(fmt.Sprintf("config key %s has the type %v, so it needs the option custom and code that reads it", k.path, k.field.Type))
}

func (k key) choices() []string { return strings.Fields(k.tag("oneof")) }

func (k key) integer(tag string, absent int) int { return parseTag(k, tag, absent, strconv.Atoi) }

func (k key) duration(tag string, absent time.Duration) time.Duration {
	return parseTag(k, tag, absent, time.ParseDuration)
}

func parseTag[T any](k key, tag string, absent T, parse func(string) (T, error)) T {
	if k.tag(tag) == "" {
		return absent
	}
	result, err := parse(k.tag(tag))
	if err != nil {
		panic(fmt.Sprintf("config key %s has a bad %s tag: %v", k.path, tag, err))
	}
	return result
}
