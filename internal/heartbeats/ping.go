package heartbeats

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	// MaxBody is how many bytes are kept from the end of a ping's body.
	MaxBody  = 10_000
	maxRunID = 64
)

// The errors that are the caller's to mend.
var (
	ErrUnknown = errors.New("the rules name no such heartbeat")
	ErrBadPing = errors.New("bad ping")
)

// Signal is what a ping says.
type Signal string

// The signals.
const (
	Success Signal = "success"
	Start   Signal = "start"
	Fail    Signal = "fail"
	Log     Signal = "log" // it is kept in the history, and changes nothing
)

// Ping is one word from an outside job.
type Ping struct {
	Signal Signal `json:"signal"`
	// ExitCode is 0 if the job gave none.
	ExitCode int `json:"exit_code,omitempty"`
	// RunID pairs a finish with its start, where runs overlap.
	RunID string `json:"run_id,omitempty"`
	Body  string `json:"body,omitempty"`
}

// ParseSuffix reads what follows the name in a ping's URL: nothing, start, fail,
// log or an exit code. Its error is an ErrBadPing.
func ParseSuffix(suffix string) (Ping, error) {
	suffix = strings.ToLower(strings.Trim(suffix, "/"))
	switch signal := Signal(suffix); signal {
	case "":
		return Ping{Signal: Success}, nil
	case Start, Fail, Log:
		return Ping{Signal: signal}, nil
	}
	switch code, err := strconv.ParseUint(suffix, 10, 8); {
	case err != nil:
		return Ping{}, fmt.Errorf("%w: after the name comes start, fail, log, an exit code from 0 to 255, or nothing", ErrBadPing)
	case code == 0:
		return Ping{Signal: Success}, nil
	default:
		return Ping{Signal: Fail, ExitCode: int(code)}, nil
	}
}

func (p Ping) check() error {
	switch {
	case p.Signal != Success && p.Signal != Start && p.Signal != Fail && p.Signal != Log:
		return fmt.Errorf("%w: %.20q is not a signal", ErrBadPing, p.Signal)
	case len(p.RunID) > maxRunID || !utf8.ValidString(p.RunID):
		return fmt.Errorf("%w: a run id is text of at most %d bytes", ErrBadPing, maxRunID)
	default:
		return nil
	}
}

// Received is a ping as a replica took it.
type Received struct {
	Ping
	// ID is random. It keeps a ping that is written twice from counting twice.
	ID uint32
	At time.Time
	// Told says that this failure was raised already, while the store was away.
	Told bool
}
