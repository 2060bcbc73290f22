package plugins

import (
	"fmt"
	"strings"
)

// Priority says how bad an alert is, from P0 (never held back) to P4.
// The empty priority is "not given".
type Priority string

// The priorities, highest first.
const (
	P0 Priority = "P0"
	P1 Priority = "P1"
	P2 Priority = "P2"
	P3 Priority = "P3"
	P4 Priority = "P4"
)

// ParsePriority reads P0 to P4 in either letter case.
func ParsePriority(text string) (Priority, error) {
	for _, p := range [...]Priority{P0, P1, P2, P3, P4} {
		if strings.EqualFold(strings.TrimSpace(text), string(p)) {
			return p, nil
		}
	}
	return "", fmt.Errorf("%.40q is not a priority: use P0, P1, P2, P3 or P4", text)
}

// Above reports whether p is more urgent than other. Any priority is above none.
func (p Priority) Above(other Priority) bool { return p != "" && (other == "" || p < other) }
