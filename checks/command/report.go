package command

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/belfry-alerts/belfry/plugins"
)

const maxMeasurements = 100

// report is a Nagios plugin's output:
//
//	SUMMARY | DATA
//	DETAILS
//	DETAILS | DATA
//	DATA
type report struct {
	summary, details string
	measurements     []plugins.Measurement
}

func parseReport(output string) report {
	first, rest, _ := strings.Cut(strings.TrimLeft(output, "\uFEFF \t\r\n"), "\n")
	summary, data, _ := strings.Cut(first, "|")
	details, moreData, _ := strings.Cut(rest, "|")
	return report{strings.TrimSpace(summary), strings.TrimSpace(details), parseData(data + " " + moreData)}
}

// datum matches 'label'=value[unit], before the thresholds that may follow it.
var datum = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`('(?:[^']|'')+'|[^\s'=]+)=(-?[\d.,]+(?:[eE][-+]?\d+)?)([^\s;]*)`)
})

// parseData skips what it cannot read, such as U for an unknown value.
func parseData(data string) (measurements []plugins.Measurement) {
	seen := map[string]bool{}
	for _, match := range datum().FindAllStringSubmatch(data, maxMeasurements) {
		item := match[1]
		if item[0] == '\'' {
			item = strings.ReplaceAll(item[1:len(item)-1], "''", "'")
		}
		value, err := strconv.ParseFloat(strings.Replace(match[2], ",", ".", 1), 64)
		name, scale := unit(match[3])
		if value *= scale; err == nil && !math.IsInf(value, 0) && !seen[item] {
			seen[item] = true
			measurements = append(measurements, plugins.Measurement{Name: name, Labels: map[string]string{"item": item}, Value: value})
		}
	}
	return measurements
}

func unit(symbol string) (measurement string, scale float64) {
	switch symbol = strings.ToLower(symbol); symbol {
	case "s":
		return "value_seconds", 1
	case "ms":
		return "value_seconds", 1e-3
	case "us":
		return "value_seconds", 1e-6
	case "%":
		return "value_percent", 1
	case "b", "kb", "mb", "gb", "tb", "kib", "mib", "gib", "tib":
		return "value_bytes", math.Pow(1024, float64(strings.IndexByte("bkmgt", symbol[0])))
	case "c":
		return "value_total", 1
	default:
		return "value", 1
	}
}
