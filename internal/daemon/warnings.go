package daemon

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/status"
)

// clusterWarningDelay keeps out of the log the warnings that end by themselves, as when nodes start or reload one by one.
const clusterWarningDelay = 3 * time.Second

// warnings returns the problems with the daemon's own parts. None of them keeps it from serving.
func (d *daemon) warnings() (warnings []status.Warning) {
	findings := append(d.stateFindings(), d.files.findings()...)
	for _, problem := range d.http.Problems() {
		findings = append(findings, diag.HTTPUnavailable.FromError(problem))
	}
	if problem := d.socketProblem.Load(); problem != nil {
		findings = append(findings, socketFinding(*problem))
	}
	if failure := d.notify.State().Failure; failure != "" {
		findings = append(findings, diag.NotifyFailed.New("%s", failure))
	}
	// Anyone may read the status, so it does not say in which way the secret is weak.
	if d.config.Load().weakSecret {
		findings = append(findings, diag.WeakSecret.New("the secret looks like a placeholder or an example"))
	}
	if d.config.Load().LacksPeers() {
		findings = append(findings, diag.RoutedWithoutPeers())
	}
	if cfg := d.config.Load(); cfg.HasTooManyVIPs() {
		findings = append(findings, diag.TooManyVIPs.New("there are %d IPv4 VIPs, and only the first %d fail over at once", config.CountIPv4(cfg.VIPs), config.MaxIPv4VIPs))
	}
	for _, finding := range findings {
		warnings = append(warnings, status.WarningOf(finding))
	}
	return warnings
}

func socketFinding(err error) diag.Finding {
	return diag.SocketUnavailable.FromError(fmt.Errorf("running without a control socket, so only SIGHUP reloads and status needs --server: %w", err))
}

func (d *daemon) logWarnings(ctx context.Context) error {
	warnings := warningLog{logger: d.eventLog, plain: d.log.Logger}
	async.Repeat(ctx, time.Second, nil, func() { warnings.update(d.warnings()) })
	return nil
}

// warningLog logs each warning once, after it has lasted for delay.
type warningLog struct {
	// plain makes no event.
	logger, plain *zap.Logger
	delay         time.Duration
	// since is when each warning appeared, or zero once it has been logged.
	since map[status.Warning]time.Time
}

func (l *warningLog) update(current []status.Warning) {
	before := l.since
	l.since = map[status.Warning]time.Time{}
	for _, warning := range current {
		since, known := before[warning]
		if !known {
			since = time.Now()
		}
		if !since.IsZero() && (time.Since(since) >= l.delay || warning.Code == diag.NoInterface.Code) {
			logger := l.logger
			if warning.Code == diag.MemberMissing.Code {
				logger = l.plain // the member's loss is an event already
			}
			logger.Warn(warning.Message, zap.String("code", warning.Code))
			since = time.Time{}
		}
		l.since[warning] = since
	}
}
