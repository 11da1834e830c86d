// Relay measures "cpvip run" beside HAProxy and nginx, in the lab.
// docs/performance.md describes the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/cpvip/cpvip/test/bench/internal/report"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// The benchmark runs itself in these roles, so that they can be pinned to a core.
const (
	backendRole = "backend"
	loadRole    = "load"
	sourceRole  = "source"
	workersRole = "workers"
	sinkRole    = "sink"
)

var (
	allWorkloads = append(slices.Clone(peerWorkloads), idle, rest, scale, steering, logging, workers, forwarding)

	only     = flag.String("only", "", "run only these workloads, separated by commas: "+strings.Join(allWorkloads, ", "))
	rounds   = flag.Int("rounds", 21, "how often each proxy gets each workload")
	duration = flag.Duration("duration", 200*time.Millisecond, "how long one measurement lasts")
	docs     = flag.Bool("docs", false, "write the tables and the chart into docs/")

	otherBuilds []string
)

func chosen(workload string) bool {
	return *only == "" || slices.Contains(strings.Split(*only, ","), workload)
}

func main() {
	flag.Func("beside", "also measure the cpvip at this path; may be repeated", func(path string) error {
		otherBuilds = append(otherBuilds, path)
		return nil
	})
	flag.Parse()
	run := benchmark
	switch flag.Arg(0) {
	case backendRole:
		run = serveBackend
	case loadRole:
		run = generate
	case workersRole:
		run = func() error { return runWorkers(flag.Arg(1)) }
	case sourceRole, sinkRole:
		run = func() error { return stream(flag.Arg(0)) }
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "relay benchmark:", err)
		os.Exit(1)
	}
}

func checkFlags() error {
	for name := range strings.SplitSeq(*only, ",") {
		if name != "" && !slices.Contains(allWorkloads, name) {
			return fmt.Errorf("-only: there is no workload %q; choose from %s", name, strings.Join(allWorkloads, ", "))
		}
	}
	switch {
	case *rounds < 1 || *duration <= 0 || flag.NArg() > 0:
		return errors.New("-rounds and -duration must be positive, and there are no other arguments")
	case *docs && (*only != "" || len(otherBuilds) > 0):
		return errors.New("-docs needs the whole benchmark: leave out -only and -beside")
	case runtime.NumCPU() < 2:
		return errors.New("it needs two cores, one for the proxy and one for the load")
	}
	return nil
}

func benchmark() error {
	if err := checkFlags(); err != nil {
		return err
	}
	rig.Enter()
	r := &results{series: map[key][]sample{}, idle: map[string]usage{}}
	parts := []func(lab.TB){r.measurePeers}
	if chosen(scale) {
		parts = append(parts, r.measureScale)
	}
	if chosen(steering) {
		parts = append(parts, r.measureSteering)
	}
	if chosen(logging) {
		parts = append(parts, r.measureLogging)
	}
	if chosen(forwarding) {
		parts = append(parts, r.measureDirect)
	}
	if chosen(workers) {
		parts = append(parts, r.measureWorkers)
	}
	if chosen(rest) {
		parts = append(parts, r.measureRest)
	}
	parts = append(parts, r.publish)
	for _, part := range parts {
		if err := lab.Run(part); err != nil {
			return err
		}
	}
	return nil
}

func (r *results) publish(t lab.TB) {
	report.Progress("")
	fmt.Print(r.markdown())
	if *docs {
		folder := filepath.Join(rig.Checkout(t), "docs")
		lab.Check(t, report.Replace(filepath.Join(folder, "performance.md"), "relay", r.markdown()))
		lab.Check(t, os.WriteFile(filepath.Join(folder, "performance.svg"), []byte(r.chart()), 0o644))
	}
	for _, row := range r.targetRows() {
		if slices.Contains(row, notMet) {
			t.Errorf("a goal is missed: %s", strings.Join(row[:3], "; "))
		}
	}
}
