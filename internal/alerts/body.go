package alerts

import (
	"math/bits"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/labels"
)

// MaxText is how many bytes of one text an alert keeps.
const MaxText = 64 << 10

const cutMark = " … [cut]"

// Body is what a sender says about an alert. It is stored beside the State and
// written only when it changes, so that a refresh decodes none of it.
type Body struct {
	// Labels include alertname.
	Labels      labels.Set
	Summary     string
	Description string
	// Annotations holds those other than summary and description.
	Annotations labels.Set
	URL         string
}

// Name returns the alert's name, which an alert from Prometheus may lack.
func (b *Body) Name() string { return b.Labels.Get(labels.AlertName) }

// Fields lists the stored form.
func (b *Body) Fields(c *codec.Codec) {
	LabelsField(c, &b.Labels)
	codec.Text(c, &b.Summary)
	codec.Text(c, &b.Description)
	LabelsField(c, &b.Annotations)
	codec.Text(c, &b.URL)
}

// digest tells bodies apart.
func (b *Body) digest() uint64 {
	var sum uint64
	for _, text := range [...]string{b.Labels.Packed(), b.Summary, b.Description, b.Annotations.Packed(), b.URL} {
		sum = bits.RotateLeft64(sum, 7)*31 + xxhash.Sum64String(text)
	}
	return sum
}

// LabelsField is a set of labels as a field of a stored record.
func LabelsField(c *codec.Codec, set *labels.Set) {
	packed := set.Packed()
	if codec.Text(c, &packed); c.Reading() {
		*set = labels.Unpack(packed)
	}
}

// cut shortens each text to MaxText.
func (b *Body) cut() {
	b.Summary, b.Description, b.URL = Cut(b.Summary, MaxText), Cut(b.Description, MaxText), Cut(b.URL, MaxText)
	b.Labels, b.Annotations = cutValues(b.Labels), cutValues(b.Annotations)
}

func cutValues(set labels.Set) labels.Set {
	if len(set.Packed()) <= MaxText {
		return set
	}
	var list []labels.Label
	for name, value := range set.All() {
		list = append(list, labels.Label{Name: Cut(name, MaxText), Value: Cut(value, MaxText)})
	}
	return labels.New(list...)
}

// Cut shortens a text to at most size bytes, the mark that says so included.
func Cut(text string, size int) string {
	if len(text) <= size {
		return text
	}
	end := size - len(cutMark)
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return strings.Clone(text[:end]) + cutMark
}
