package bench

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
)

// The plot's layout, in pixels. Its axis is logarithmic, and starts at a tenth.
const (
	plotLeft   = 470
	plotTop    = 56
	plotDecade = 130
	plotLine   = 22
	plotWidth  = plotLeft + 3*plotDecade + 190
)

// plot draws a bar for each figure that Belfry and a peer both have.
func plot(lines []line) []byte {
	lines = slices.DeleteFunc(slices.Clone(lines), func(l line) bool { return l.Peer == "" || l.Ratio == 0 })
	x := func(times float64) float64 { return plotLeft + plotDecade*min(max(math.Log10(times)+1, 0), 3) }
	bottom := plotTop + plotLine*len(lines)
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
<text x="12" y="24" font-size="15" font-weight="bold">The peer's figure over Belfry's: right of 1x, Belfry is ahead</text>
`, plotWidth, bottom+12)
	for _, times := range []float64{0.1, 1, 10, 100} {
		fmt.Fprintf(&svg, `<path d="M%.0[1]f %[2]d V%[3]d" stroke="#bbb"/><text x="%.0[1]f" y="%[2]d" dy="-6" text-anchor="middle">%[4]gx</text>`+"\n",
			x(times), plotTop, bottom, times)
	}
	for i, l := range lines {
		y, end := plotTop+plotLine*i+15, x(1/l.Ratio)
		colour, note := "#2563a8", l.ratioText()
		if l.Met == "no" {
			colour, note = "#c2571a", note+" (target: "+l.Target+")"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, plotLeft-10, y, html.EscapeString(l.Work+": "+l.Measure+" ("+l.Peer+")"))
		fmt.Fprintf(&svg, `<path d="M%.0f %d H%.1f" stroke="%s" stroke-width="14"/>`, x(1), y-4, end, colour)
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d">%s</text>`+"\n", max(end, x(1))+6, y, note)
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
