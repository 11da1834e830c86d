package rig

import (
	"testing"

	"github.com/cpvip/cpvip/test/lab"
)

// UnderEachSteering runs test once for each way of steering, all in parallel.
func UnderEachSteering(t *testing.T, test func(t *testing.T, steering string)) {
	t.Parallel()
	for _, steering := range []string{"bpf", "nftables"} {
		t.Run(steering, func(t *testing.T) {
			if steering == "bpf" && lab.Rootless() {
				t.Skip("the kernel refuses BPF programs in a user namespace; run as root")
			}
			t.Parallel()
			test(t, steering)
		})
	}
}
