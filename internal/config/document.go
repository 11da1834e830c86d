package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"
)

// document is a section of a config under the file's own keys, with no secret.
// The JSON form, the hashes and the diff all start from it.
type document []setting

// setting is a key and its value.
type setting struct {
	key
	// value is a string, a number, a bool, a []string, a document or a []document.
	value any
}

func (c *Config) document() document { return documentOf(reflect.ValueOf(*c)) }

func documentOf(v reflect.Value) (d document) {
	s, _ := sectionOf(v.Type())
	for _, k := range s.keys {
		switch k.path {
		case "secret":
		case "http.listen": // This key and the next are each stored in two fields.
			http, _ := reflect.TypeAssert[HTTP](v)
			d = append(d, setting{k, http.addresses()})
		case "services[].backends[].address":
			backend, _ := reflect.TypeAssert[Backend](v)
			d = append(d, setting{k, backend.Address()})
		default:
			d = append(d, setting{k, k.show(v.FieldByIndex(k.field.Index))})
		}
	}
	return d
}

// show returns a field's value as the file would have it.
func (k key) show(field reflect.Value) any {
	if _, nested := sectionOf(field.Type()); nested {
		return documentOf(field)
	}
	duration, isDuration := reflect.TypeAssert[time.Duration](field)
	stringer, isStringer := reflect.TypeAssert[fmt.Stringer](field)
	switch {
	case field.Kind() == reflect.Slice:
		return showList(field)
	case k.tag("zero") != "" && field.IsZero():
		return k.tag("zero")
	case k.tag("oneof") != "" && field.CanInt():
		return k.choices()[field.Int()]
	case isDuration:
		return FormatDuration(duration)
	case isStringer:
		return stringer.String()
	}
	return field.Interface()
}

func showList(list reflect.Value) any {
	_, nested := sectionOf(list.Type().Elem())
	documents, words := []document{}, []string{}
	for _, item := range list.Seq2() {
		if nested {
			documents = append(documents, documentOf(item))
		} else {
			words = append(words, fmt.Sprint(item))
		}
	}
	if nested {
		return documents
	}
	return words
}

// get returns a key's value as text.
func (d document) get(name string) string {
	return fmt.Sprint(d[slices.IndexFunc(d, func(s setting) bool { return s.name == name })].value)
}

// MarshalJSON keeps the keys in the order of their fields, which the hashes depend on.
func (d document) MarshalJSON() ([]byte, error) {
	var members [][]byte
	for _, s := range d {
		if s.has(omitEmpty) && reflect.ValueOf(s.value).IsZero() {
			continue
		}
		value, err := json.Marshal(s.value)
		if err != nil {
			return nil, err
		}
		members = append(members, fmt.Appendf(nil, "%q:%s", s.name, value))
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
}

// MarshalJSON gives the config under the file's keys, with every default
// filled in and no secret.
func (c *Config) MarshalJSON() ([]byte, error) {
	return json.Marshal(c.withPeersAsBackends().document())
}

// withPeersAsBackends returns a copy in which each service without backends lists the peers.
func (c *Config) withPeersAsBackends() *Config {
	shown := *c
	shown.Services = slices.Clone(c.Services)
	for i, s := range c.Services {
		if !s.UsesNodes() {
			continue
		}
		for _, peer := range c.Peers {
			backend := Backend{Host: peer, Port: s.BackendPort}
			decode(value{reader: &reader{}}, &backend) // Fills in the defaults.
			shown.Services[i].Backends = append(shown.Services[i].Backends, backend)
		}
	}
	return &shown
}

// Files returns the other files that the config names, each once.
func (c *Config) Files() []string {
	return slices.Compact(slices.Sorted(slices.Values(c.document().files())))
}

func (d document) files() (files []string) {
	for _, s := range d {
		switch value := s.value.(type) {
		case document:
			files = append(files, value.files()...)
		case []document:
			for _, item := range value {
				files = append(files, item.files()...)
			}
		case string:
			if s.tag("as") == "file" && value != "" {
				files = append(files, value)
			}
		}
	}
	return files
}
