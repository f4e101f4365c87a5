package app

import (
	"runtime"
	"time"

	"parley.example/parley/internal/server/admission"
)

// maxHeaderBytes has room for an issuer's token that lists many groups.
const maxHeaderBytes = 64 << 10

// limitsConfig is described in docs/limits.md.
type limitsConfig struct {
	Rate           count  `yaml:"rate"`
	Burst          count  `yaml:"burst"`
	AtOnce         count  `yaml:"at_once"`
	Waiting        count  `yaml:"waiting"`
	Streams        count  `yaml:"streams"`
	OpenAgreements count  `yaml:"open_agreements"`
	OpenTasks      count  `yaml:"open_tasks"`
	Teams          count  `yaml:"teams"`
	TotalAtOnce    count  `yaml:"total_at_once"`
	TotalWaiting   count  `yaml:"total_waiting"`
	Connections    count  `yaml:"connections"`
	Patience       length `yaml:"patience"`
}

var defaultLimits = limitsConfig{
	Rate: 500, Burst: 2000, AtOnce: 32, Waiting: 128, Streams: 256, OpenAgreements: 10_000, OpenTasks: 200_000, Teams: 20,
	TotalAtOnce: 1024, TotalWaiting: 512, Connections: 10_000, Patience: length(30 * time.Second),
}

func (l limitsConfig) admission() admission.Limits {
	return admission.Limits{
		Rate: int(l.Rate), Burst: int(l.Burst), AtOnce: int(l.AtOnce), Waiting: int(l.Waiting), Streams: int(l.Streams),
		TotalAtOnce: int(l.TotalAtOnce), TotalWaiting: int(l.TotalWaiting), Patience: time.Duration(l.Patience),
		MediumAtOnce: max(2, runtime.GOMAXPROCS(0)/2), TotalLargeAtOnce: largeAtOnce(),
	}
}
