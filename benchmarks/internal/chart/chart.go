// Package chart draws the benchmark's ratios as horizontal bars, in SVG.
package chart

import (
	"fmt"
	"html"
	"strings"
)

// A Group is the bars of one workload, one for each series.
type Group struct {
	Label  string
	Ratios []float64
}

const (
	width, left, right, top = 720, 170, 60, 64
	bar, gap                = 13, 12
)

// The colours stay apart for colour-blind readers.
var colours = []string{"#8c959f", "#0072b2", "#009e73"}

// Draw returns the chart. It has its own background, so it reads on a dark page too.
func Draw(title string, series []string, groups []Group) string {
	longest := 1.0
	for _, g := range groups {
		for _, ratio := range g.Ratios {
			longest = max(longest, ratio)
		}
	}
	var b strings.Builder
	text := func(x, y int, attributes, words string) {
		fmt.Fprintf(&b, "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y, attributes, html.EscapeString(words))
	}
	box := func(x, y, length, series int) {
		fmt.Fprintf(&b, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\"/>\n", x, y, length, bar-1, colours[series%len(colours)])
	}
	pitch := len(series)*bar + gap
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" role="img" font-family="sans-serif" font-size="12" fill="#1f2328">`+"\n", width, top+len(groups)*pitch)
	fmt.Fprintf(&b, "<title>%s</title>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n", html.EscapeString(title))
	text(12, 24, ` font-size="15" font-weight="bold"`, title)
	for i, name := range series {
		box(left+i*160, 38, bar-1, i)
		text(left+i*160+bar+4, 48, "", name)
	}
	for i, g := range groups {
		y := top + i*pitch
		text(left-10, y+len(series)*bar/2+4, ` text-anchor="end"`, g.Label)
		for s, ratio := range g.Ratios {
			length := max(1, int(ratio/longest*(width-left-right)))
			box(left, y+s*bar, length, s)
			text(left+length+5, y+s*bar+10, ` font-size="11"`, fmt.Sprintf("%.1f×", ratio))
		}
	}
	return b.String() + "</svg>\n"
}
