package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cpvip/cpvip/internal/admin/admintest"
	"github.com/cpvip/cpvip/internal/cli"
	"github.com/cpvip/cpvip/internal/doctor"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
)

func TestCommandsAndFlags(t *testing.T) {
	manual := readManual(t)
	var lines []string
	root := cli.Root()
	for _, cmd := range append(root.Commands(), root) {
		lines = append(lines, cmd.CommandPath())
		if !cmd.Hidden && !strings.Contains(manual, "`"+cmd.CommandPath()) {
			t.Errorf("docs/commands.md lacks %s", cmd.CommandPath())
		}
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			lines = append(lines, describeFlag(cmd, f))
			if !cmd.Hidden && !strings.Contains(manual, "--"+f.Name) && (f.Shorthand == "" || !strings.Contains(manual, "-"+f.Shorthand+" ")) {
				t.Errorf("docs/commands.md lacks --%s", f.Name)
			}
		})
	}
	matchGolden(t, "commands.txt", lines)
}

func describeFlag(cmd *cobra.Command, f *pflag.Flag) string {
	line := cmd.CommandPath() + " --" + f.Name
	if f.Shorthand != "" {
		line += " -" + f.Shorthand
	}
	line += " " + f.Value.Type()
	if f.DefValue != "" {
		line += " = " + strings.ReplaceAll(f.DefValue, status.Version, "VERSION")
	}
	return line
}

func readManual(t *testing.T) string {
	t.Helper()
	manual, err := os.ReadFile("../../docs/commands.md")
	lab.Check(t, err)
	return string(manual)
}

func TestJSONFields(t *testing.T) {
	lines := append(fieldsOfType("status ", reflect.TypeFor[status.Document]()), fieldsOfType("doctor ", reflect.TypeFor[doctor.Report]())...)
	manual := readManual(t)
	for _, line := range lines {
		path := strings.Fields(line)[1]
		name := strings.TrimRight(path[strings.LastIndex(path, ".")+1:], "[]{}")
		if !strings.Contains(manual, "`"+name+"`") && !strings.Contains(manual, name+"[]`") {
			t.Errorf("docs/commands.md lacks the field %s", line)
		}
	}
	for _, command := range []string{"version", "validate --config " + everyKey, "validate --config testdata/routed.yaml"} {
		var out bytes.Buffer
		args := strings.Fields(command + " -o json")
		cli.Main(t.Context(), args, cli.Env{Stdout: &out, Stderr: t.Output(), Getenv: func(string) string { return "" }})
		var value any
		lab.Check(t, json.Unmarshal(out.Bytes(), &value))
		lines = append(lines, fieldsOfValue(args[0]+" ", value)...)
	}
	matchGolden(t, "json.txt", lines)
}

// everyKey is a config that uses every key.
const everyKey = "../../internal/config/testdata/version1.yaml"

func fieldsOfType(path string, t reflect.Type) (lines []string) {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return []string{path + " time"}
	case t.Kind() == reflect.Pointer:
		return fieldsOfType(path, t.Elem())
	case t.Kind() == reflect.Slice:
		return fieldsOfType(path+"[]", t.Elem())
	case t.Kind() == reflect.Map:
		return fieldsOfType(path+"{}", t.Elem())
	case t.Kind() == reflect.String || t.Kind() == reflect.Bool:
		return []string{path + " " + t.Kind().String()}
	case t.Kind() != reflect.Struct:
		return []string{path + " number"}
	}
	for field := range t.Fields() {
		if field.Anonymous {
			lines = append(lines, fieldsOfType(path, field.Type)...)
			continue
		}
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		for _, line := range fieldsOfType(path+"."+name, field.Type) {
			if strings.Contains(options, "omit") {
				line += ", optional"
			}
			lines = append(lines, line)
		}
	}
	return lines
}

func fieldsOfValue(path string, value any) (lines []string) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			lines = append(lines, fieldsOfValue(path+"."+name, field)...)
		}
	case []any:
		for _, item := range value {
			lines = append(lines, fieldsOfValue(path+"[]", item)...)
		}
	case float64:
		return []string{path + " number"}
	default:
		return []string{fmt.Sprintf("%s %T", path, value)}
	}
	return lines
}

func TestMetrics(t *testing.T) {
	s := admintest.Cluster(time.Now())
	s.Warnings, s.Services[0].Reachable = []status.Warning{{Code: "any"}}, new(true)
	s.Services[0].Refused, s.Counters.GossipDropped = map[string]uint64{"any": 1}, map[string]uint64{"any": 1}
	s.Routing = &status.Routing{Route: status.RoutePreferred, Forwarded: new(true), Sessions: []status.Session{{BFD: status.BFDUp, Forwarded: new(true)}}}
	daemon := admintest.NewDaemon()
	daemon.Report(s)
	address, _ := admintest.ServeHTTP(t, daemon, "")
	resp, err := http.Get("http://" + address + "/metrics")
	lab.Check(t, err)
	defer resp.Body.Close()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(resp.Body)
	lab.Check(t, err)

	var lines []string
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			var labels []string
			for _, label := range metric.GetLabel() {
				// Queries name these labels' values too.
				if label.GetName() == "state" || label.GetName() == "direction" {
					labels = append(labels, label.GetName()+"="+label.GetValue())
				} else {
					labels = append(labels, label.GetName())
				}
			}
			if strings.HasPrefix(name, "cpvip_") {
				lines = append(lines, fmt.Sprintf("%s{%s} %s", name, strings.Join(labels, ","), strings.ToLower(family.GetType().String())))
			}
		}
	}
	matchGolden(t, "metrics.txt", lines)
}
