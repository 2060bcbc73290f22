package web

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"
)

// maxLines is how many lines the style sheet can tell apart.
const maxLines = 5

type point struct {
	at     time.Time
	value  float64
	failed bool
}

// compare orders points by time, and then by value.
func (p point) compare(other point) int {
	return cmp.Or(p.at.Compare(other.at), cmp.Compare(p.value, other.value))
}

// series is oldest first.
type series struct {
	name   string
	points []point
}

func (s series) latest() point { return s.points[len(s.points)-1] }

// plot is series laid out on a grid of 100 by 100, which the page stretches. Its
// labels are HTML, so they keep their size on a phone.
type plot struct {
	Title, Says string
	// Y runs from the top and X from the left.
	Y, X  []string
	Lines []line
	// Failures are drawn as crosses.
	Failures []place
}

type line struct {
	Name, Latest string
	// Path joins the points, Dots marks those that have no neighbour, and Area lies under a plot's only line.
	Path, Dots, Area string
}

type place struct{ X, Y string }

// unit says how to write a plot's values, and where its axis ends above the largest.
type unit struct {
	say func(float64) string
	top func(float64) float64
}

var (
	inSeconds = unit{seconds, func(most float64) float64 {
		size, _ := timeUnit(most)
		return roundUp(most/size) * size
	}}
	inNumbers = unit{number, func(most float64) float64 { return roundUp(max(most, 2)) }}
)

// roundUp returns a round number whose half is round too.
func roundUp(n float64) float64 {
	if n <= 0 {
		return 1
	}
	power := math.Pow(10, math.Floor(math.Log10(n)))
	for _, step := range [...]float64{1, 2, 3, 4, 6, 8} {
		if n <= step*power {
			return step * power
		}
	}
	return 10 * power
}

// extent is the part of time and of the values that a plot covers.
type extent struct {
	from, to time.Time
	top      float64
}

func extentOf(all []series) (e extent) {
	for _, s := range all {
		for _, p := range s.points {
			if e.top = max(e.top, p.value); e.from.IsZero() || p.at.Before(e.from) {
				e.from = p.at
			}
			if p.at.After(e.to) {
				e.to = p.at
			}
		}
	}
	return e
}

func (e extent) place(p point) (x, y float64) {
	return 100 * float64(p.at.Sub(e.from)) / float64(e.to.Sub(e.from)), 100 - 100*(max(p.value, 0)/e.top)
}

// plotOf returns nil if there are no points. A line is broken where its points lie
// more than gap apart, if that is given, since nothing is known in between.
func plotOf(title string, in unit, zone *time.Location, gap time.Duration, all ...series) *plot {
	e := extentOf(all)
	if e.from.IsZero() {
		return nil
	}
	most := e.top
	if e.top = in.top(most); e.from.Equal(e.to) {
		e.from = e.to.Add(-time.Minute)
	}
	p := &plot{Title: title, Y: []string{in.say(e.top), in.say(e.top / 2), "0"}, X: timeLabels(e.from.In(zone), e.to.In(zone))}
	p.Says = fmt.Sprintf("%s, from %s to %s. The highest is %s.", title, p.X[0], p.X[2], in.say(most))
	for _, s := range all {
		if len(s.points) == 0 {
			continue
		}
		drawn := e.draw(s.points, gap, len(all) == 1)
		drawn.Name, drawn.Latest = s.name, in.say(s.latest().value)
		p.Lines = append(p.Lines, drawn)
		for _, at := range s.points {
			if x, y := e.place(at); at.failed {
				p.Failures = append(p.Failures, place{fmt.Sprintf("%.2f%%", x), fmt.Sprintf("%.1f%%", y)})
			}
		}
	}
	return p
}

func (e extent) draw(points []point, gap time.Duration, filled bool) line {
	var path, dots, area strings.Builder
	for len(points) > 0 {
		length := 1
		for length < len(points) && (gap == 0 || points[length].at.Sub(points[length-1].at) <= gap) {
			length++
		}
		var stretch []byte
		for _, p := range points[:length] {
			x, y := e.place(p)
			stretch = fmt.Appendf(stretch, " %.2f,%.1f", x, y)
		}
		left, _ := e.place(points[0])
		if length == 1 {
			fmt.Fprintf(&dots, "M%sh0", stretch)
		} else if fmt.Fprintf(&path, "M%s", stretch); filled {
			fmt.Fprintf(&area, "M%sV100H%.2fz", stretch, left)
		}
		points = points[length:]
	}
	return line{Path: path.String(), Dots: dots.String(), Area: area.String()}
}

func timeLabels(from, to time.Time) []string {
	span, layout := to.Sub(from), "2 Jan"
	switch {
	case span < 10*time.Minute:
		layout = time.TimeOnly
	case span < 12*time.Hour:
		layout = "15:04"
	case span < 5*day:
		layout = "Mon 15:04"
	}
	return []string{from.Format(layout), from.Add(span / 2).Format(layout), to.Format(layout)}
}
