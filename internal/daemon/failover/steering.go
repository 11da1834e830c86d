package failover

import (
	"errors"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/vip"
)

// openSteering loads the configured method, or the first that works, and gives its listeners to the balancer.
// After a restart on the holder, the balancer has them already.
func (f *Failover) openSteering() (err error) {
	cfg := f.options.Config
	if saved := f.options.Saved; len(saved.SteeringDescriptors) > 0 {
		f.steering = saved.Steering
		f.seat.steering, err = vip.ResumeSteering(vip.Method(saved.Steering), cfg.VIPs, cfg.NFTablesPort(), steeredPorts(cfg), saved.SteeringDescriptors)
		if err == nil {
			f.options.Saved.SteeringDescriptors = nil
		}
		return err
	}
	if f.steering = cfg.Steering; !cfg.NeedsSteering() {
		f.steering = "none"
	}
	var failures error
	for _, method := range cfg.SteeringMethods() {
		steering, err := vip.OpenSteering(vip.Method(method), cfg.VIPs, cfg.NFTablesPort())
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		if failures != nil {
			f.options.Logger.Info("steering by " + string(method) + ", after this failed: " + failures.Error())
		}
		f.steering, f.seat.steering = method, steering
		for _, listener := range steering.Listeners() {
			err = errors.Join(err, f.seat.balancer.Adopt(listener, method == config.SteeringNFTables))
		}
		return errors.Join(err, steering.SetPorts(steeredPorts(cfg)))
	}
	return failures
}

// Steering returns the method that Attach has chosen.
func (f *Failover) Steering() config.Steering { return f.steering }
