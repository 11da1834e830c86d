package follow

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/config"
)

const (
	// maxRetryWait ends the back-off while no node answers.
	maxRetryWait = 16 * time.Second
	// maxEarlierNodes is how many nodes that are no longer listed are kept as a last resort.
	maxEarlierNodes = 8
	// failuresShown is how many nodes' failures a warning names.
	failuresShown = 3
)

// Memory is what a follower keeps across a restart. It is a format between releases.
type Memory struct {
	// Follow and BackendPort are those of the service at the time.
	Follow      []string `json:"follow"`
	BackendPort uint16   `json:"backendPort"`
	// Answer is the last good one: some backend in it has been seen to serve.
	Answer
	EarlierNodes []string `json:"earlierNodes,omitempty"`
}

// Follower keeps one service's list of backends. It is safe for concurrent use.
type Follower struct {
	changed func()
	wake    async.Signal

	mu      sync.Mutex
	service config.Service
	good    Memory
	// candidate is a later answer, none of whose backends has been seen to serve.
	candidate *Answer
	contact   Contact
	// next is the member that has given this follower a turn, if it is going to use that.
	next string
}

// Contact says how current the list is.
type Contact struct {
	// Node gave the latest usable answer, at Time. They are unset if none has since the daemon started.
	Node string
	Time time.Time
	// Failure is set while no node gives one.
	Failure string
}

// New returns a follower that calls changed, with no lock held, when Backends or Contact's Failure may have changed.
func New(changed func()) *Follower { return &Follower{changed: changed, wake: async.NewSignal()} }

// Configure sets the service. What has been learned is dropped if the nodes to follow are all strangers.
func (f *Follower) Configure(service config.Service) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.good.isOf(service) {
		f.good, f.candidate, f.contact = Memory{}, nil, Contact{}
	}
	if !reflect.DeepEqual(service, f.service) && f.service.Follow != nil {
		f.wake.Notify()
	}
	f.service, f.good.Follow, f.good.BackendPort = service, service.Follow, service.BackendPort
}

func (m Memory) isOf(service config.Service) bool {
	known := slices.Concat(m.Follow, m.Nodes, m.EarlierNodes)
	return slices.ContainsFunc(service.Follow, func(node string) bool { return slices.Contains(known, node) })
}

// Memory returns what should be saved.
func (f *Follower) Memory() Memory {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.good
}

// Remember takes an earlier Memory, unless the follower knows better.
func (f *Follower) Remember(memory Memory) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.good.Backends == nil && memory.isOf(f.service) && checkBackends(memory.Backends, true) == nil {
		f.good, f.good.Follow, f.good.BackendPort = memory, f.service.Follow, f.service.BackendPort
	}
}

// Backends returns the list to use. It is empty until a node has answered.
func (f *Follower) Backends() []Backend {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.candidate == nil {
		return f.good.Backends
	}
	backends := slices.Clone(f.candidate.Backends)
	for _, b := range f.good.Backends {
		if !slices.ContainsFunc(f.candidate.Backends, b.isAt) {
			backends = append(backends, b)
		}
	}
	return backends
}

// Proven reports whether there is a good answer. Until then, the nodes in the config stand in for it.
func (f *Follower) Proven() bool { return f.Memory().Backends != nil }

// Confirm makes the latest answer the good one if a backend in it serves, and reports whether it did.
func (f *Follower) Confirm(serves func(Backend) bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.candidate == nil || !slices.ContainsFunc(f.candidate.Backends, serves) {
		return false
	}
	earlier := slices.DeleteFunc(slices.Concat(f.good.Nodes, f.good.EarlierNodes), func(node string) bool { return slices.Contains(f.candidate.Nodes, node) })
	f.good.Answer, f.good.EarlierNodes, f.candidate = *f.candidate, earlier[:min(len(earlier), maxEarlierNodes)], nil
	return true
}

// Contact says how current the list is.
func (f *Follower) Contact() Contact {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.contact
}

// Run asks the nodes until ctx ends.
func (f *Follower) Run(ctx context.Context) {
	for retry := minWait; ctx.Err() == nil; {
		wait, answered := f.poll(ctx)
		if answered {
			retry = minWait
		} else {
			// Random, so that thousands of followers do not return together.
			wait, retry = max(wait, retry/2+rand.N(retry/2)), min(2*retry, maxRetryWait)
		}
		select {
		case <-ctx.Done():
		case <-f.wake:
		case <-time.After(wait):
		}
	}
}

// poll asks one node after another until one gives a usable answer.
func (f *Follower) poll(ctx context.Context) (wait time.Duration, answered bool) {
	service, nodes := f.nodesToAsk()
	var failures []string
	for _, node := range nodes {
		answer, asked, err := Ask(ctx, node, service)
		if wait = max(wait, asked); ctx.Err() != nil {
			return wait, false
		}
		if err == nil {
			node, answer = f.crossCheck(ctx, service, node, answer)
			f.chooseNext(node, asked)
			f.take(service, Contact{Node: node, Time: time.Now()}, &answer)
			return max(asked, minWait), true
		}
		failures = append(failures, fmt.Sprintf("%s: %v", node, err))
	}
	slices.Sort(failures)
	contact := f.Contact()
	contact.Failure = strings.Join(failures[:min(len(failures), failuresShown)], "; ")
	f.take(service, contact, nil)
	return wait, false
}

// chooseNext mostly keeps the turn that a member has given. The longer the wait, the more
// followers try another member, which evens out the waits.
func (f *Follower) chooseNext(node string, wait time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.next = ""; slices.Contains(f.good.Nodes, node) && rand.N(maxWait) > wait {
		f.next = node
	}
}

// crossCheck asks the nodes that an answer drops. A node that has strayed from its cluster
// would otherwise keep this follower for good, since nobody else would be asked again.
func (f *Follower) crossCheck(ctx context.Context, service config.Service, node string, answer Answer) (string, Answer) {
	known := f.Memory().Nodes
	droppedBy := func(a Answer) []string {
		return slices.DeleteFunc(slices.Clone(known), func(node string) bool { return slices.Contains(a.Nodes, node) })
	}
	for _, other := range droppedBy(answer) {
		if second, _, err := Ask(ctx, other, service); err == nil && len(droppedBy(second)) < len(droppedBy(answer)) {
			return other, second
		}
	}
	return node, answer
}

// nodesToAsk spreads the followers over the current members. The config's nodes may be long gone.
func (f *Follower) nodesToAsk() (service config.Service, nodes []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if slices.Contains(f.good.Nodes, f.next) {
		nodes = append(nodes, f.next)
	}
	for _, group := range [][]string{f.good.Nodes, f.service.Follow, f.good.EarlierNodes} {
		for _, i := range rand.Perm(len(group)) {
			if !slices.Contains(nodes, group[i]) {
				nodes = append(nodes, group[i])
			}
		}
	}
	return f.service, nodes
}

func (f *Follower) take(asked config.Service, contact Contact, answer *Answer) {
	f.mu.Lock()
	before, failure := f.candidate, f.contact.Failure
	if reflect.DeepEqual(asked, f.service) { // a reload may have come in between
		if f.contact = contact; reflect.DeepEqual(answer, &f.good.Answer) {
			f.candidate = nil
		} else if answer != nil {
			f.candidate = answer
		}
	}
	changed := !reflect.DeepEqual(before, f.candidate) || failure != f.contact.Failure
	f.mu.Unlock()
	if changed {
		f.changed()
	}
}
