// Package prose writes numbers and long texts for people to read.
package prose

import (
	"fmt"
	"strconv"
)

// Number writes n with commas between its thousands.
func Number(n int) string {
	if n > -1000 && n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Number(n/1000), max(n%1000, -n%1000))
}

// Count says "1 job" or "2,000 jobs".
func Count(n int, noun string) string { return Number(n) + " " + inflect(n, noun) }

// PlainCount is Count without the commas.
func PlainCount[N int | int64](n N, noun string) string {
	return fmt.Sprintf("%d %s", n, inflect(n, noun))
}

func inflect[N int | int64](n N, noun string) string {
	if n == 1 {
		return noun
	}
	return noun + "s"
}

// Cut keeps a text's first letters, and adds an ellipsis if there were more.
func Cut(letters int, text string) string {
	for at := range text {
		if letters--; letters < 0 {
			return text[:at] + "…"
		}
	}
	return text
}
