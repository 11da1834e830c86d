package importer

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/cpvip/cpvip/internal/config"
)

// plan is a config that is not written yet.
type plan struct {
	nodes
	services []config.Service
	// origins are where each service came from.
	origins []place
	notify  []string
	routing routingYAML
}

func (s *setup) convert(options Options) (string, error) {
	n, err := s.chooseNodes(options)
	if err != nil {
		return "", err
	}
	s.choosePreset(options.Preset)
	if len(n.vips) > 0 {
		s.addPresetServices()
	}
	p := plan{nodes: n, notify: s.convertHooks(n), routing: s.convertRouting(n)}
	for _, from := range s.services {
		if from.implied && s.hasExplicitService(from) {
			continue
		}
		if to, ok := s.convertService(from, n); ok {
			p.add(to, from.at(), &s.notes)
		}
		if len(p.services) > config.MaxServices {
			return "", errTooManyServices
		}
	}
	return s.writeValid(p)
}

func (s *setup) hasExplicitService(implied service) bool {
	return slices.ContainsFunc(s.services, func(other service) bool { return !other.implied && other.ports().Overlaps(implied.ports()) })
}

// add appends a service, unless the file of another node had the same one.
func (p *plan) add(s config.Service, origin place, n *notes) {
	for i, other := range p.services {
		if other.Name = s.Name; other.Port == s.Port && reflect.DeepEqual(other, s) {
			n.add(Dropped, origin, "port %s is the same as at %s, and is imported once", s.Port, p.origins[i])
			return
		}
	}
	s.Name = uniqueName(s, p.services)
	p.services, p.origins = append(p.services, s), append(p.origins, origin)
}

// writeValid has package config check the result, so that its rules are not
// repeated here. A service that it refuses is left out, with the reason.
func (s *setup) writeValid(p plan) (string, error) {
	for {
		if len(p.services) == 0 {
			if err := s.allowNoServices(p.nodes); err != nil {
				return "", err
			}
		}
		text, err := p.write(s.notes.sorted())
		if err == nil {
			_, err = config.Parse("", []byte(text))
		}
		refused, ok := errors.AsType[*config.Error](err)
		if !ok {
			return text, err
		}

		wrong := map[int]config.Problem{}
		for _, problem := range slices.Backward(refused.Problems) {
			var i int
			if _, err := fmt.Sscanf(problem.Key, "services[%d]", &i); err != nil {
				return "", fmt.Errorf("the result would not be valid: %s; %s (see --vip and --peers)", problem.Cause, problem.Fix)
			}
			wrong[i] = problem
		}
		for i := len(p.services) - 1; i >= 0; i-- {
			if problem, ok := wrong[i]; ok {
				s.notes.add(NotImported, p.origins[i], "port %s: %s; %s", p.services[i].Port, problem.Cause, problem.Fix)
				p.services, p.origins = slices.Delete(p.services, i, i+1), slices.Delete(p.origins, i, i+1)
			}
		}
	}
}

// allowNoServices accepts files that hold a VIP and balance nothing. If they
// do balance something, the default service would be a guess.
func (s *setup) allowNoServices(n nodes) error {
	if len(n.vips) == 0 || len(s.services) > 0 || s.hasListeners {
		return errors.New("no service could be imported from these files")
	}
	s.notes.add(Warning, s.vipSource, "these files have no load balancer, so the config has the default service, which sends port %d of the VIP to the same port of the nodes; "+
		"if HAProxy or nginx runs behind the VIP, name its file too", config.APIServerPort)
	return nil
}
