// Package lease has the one number that vip and the election must agree on.
package lease

import "time"

// Time is how long the kernel keeps a VIP after its last renewal, so that a
// killed or frozen process loses it unaided. The kernel takes whole seconds.
const Time = 3 * time.Second
