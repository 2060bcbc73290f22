package web

import (
	"fmt"
	"html/template"
	"strings"
)

// strip is a row of cells, one for each run or period, the newest on the right.
type strip struct {
	// slots is how many cells fit. Those that have no tone are left blank.
	slots int
	// cells is newest first.
	cells []tone
	// says is the strip in words.
	says string
}

// draw gives each tone its own height, so that the strip reads without colour.
func (s strip) draw() template.HTML {
	const pitch, width, height = 10, 7, 24
	heights := map[tone]int{bad: height, warn: 17, busy: 17, good: 11, idle: 5, "": 2}
	paths := map[tone][]byte{}
	for i := range s.slots {
		var t tone
		if i < len(s.cells) {
			t = s.cells[i]
		}
		paths[t] = fmt.Appendf(paths[t], "M%d %dh%dv-%dh-%[3]dz", (s.slots-1-i)*pitch, height, width, heights[t])
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg class="strip" viewBox="0 0 %d %d" preserveAspectRatio="none" role="img"><title>%s</title>`,
		s.slots*pitch-(pitch-width), height, template.HTMLEscapeString(s.says))
	for _, t := range []tone{"", idle, good, busy, warn, bad} {
		if paths[t] != nil {
			fmt.Fprintf(&svg, `<path class="%s" d="%s"/>`, t, paths[t])
		}
	}
	return template.HTML(svg.String() + "</svg>")
}

// stripOf draws outcomes, given newest first.
func stripOf(slots int, outcomes []string) template.HTML {
	s := strip{slots: slots, says: "No runs yet"}
	counts := map[string]int{}
	var order []string
	for _, outcome := range outcomes[:min(slots, len(outcomes))] {
		if counts[outcome]++; counts[outcome] == 1 {
			order = append(order, outcome)
		}
		s.cells = append(s.cells, toneOf(outcome))
	}
	for i, outcome := range order {
		order[i] = fmt.Sprint(counts[outcome], " ", outcome)
	}
	if len(order) > 0 {
		s.says = fmt.Sprintf("Recent runs: %s. The latest: %s.", strings.Join(order, ", "), outcomes[0])
	}
	return s.draw()
}

// uptime is a strip of periods, as a page shows it.
type uptime struct {
	Title, From string
	Strip       template.HTML
}

// uptimeOf draws the share of each period that was good, given newest first, and negative where it is unknown.
func uptimeOf(title, from string, shares []float64) uptime {
	s := strip{slots: len(shares), cells: make([]tone, len(shares))}
	counts := map[tone]int{}
	for i, share := range shares {
		switch {
		case share >= 1:
			s.cells[i] = good
		case share >= 0.9:
			s.cells[i] = warn
		case share >= 0:
			s.cells[i] = bad
		}
		counts[s.cells[i]]++
	}
	s.says = fmt.Sprintf("Of %d periods, %d were all up, %d at least 90%% up, %d worse, and %d have no record.",
		len(shares), counts[good], counts[warn], counts[bad], counts[""])
	return uptime{title, from, s.draw()}
}
