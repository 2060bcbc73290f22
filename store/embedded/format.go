package embedded

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/belfry-alerts/belfry/store"
)

// A segment is a run of changes followed by their CRC-32. A change is
//
//	code, kind, id, n, [version], value
//
// where kind, id and value each follow their length, lengths and n are varints,
// and only puts and claims have the eight bytes of a version.
//
// No change depends on those before it, so a journal whose oldest segments are
// gone replays to the same state.
type change struct {
	code    code
	key     store.Key
	n       int64
	version store.Version
	value   []byte
	// given says that value is a caller's, and no part of a segment that it would keep in memory.
	given bool
}

type code byte

// These numbers are stored: never change or reuse one.
const (
	codePut        code = 1
	codeDelete     code = 2
	codeAppend     code = 3 // then keep the newest n entries, if n is above 0
	codeKeep       code = 4 // the newest n entries
	codeSchedule   code = 5 // at n Unix milliseconds
	codeUnschedule code = 6
	codeClaim      code = 7 // until n Unix nanoseconds
	codeRelease    code = 8
)

func (c code) versioned() bool { return c == codePut || c == codeClaim }

// place is where a change's value is in the journal. Segments count from 1;
// a store in memory has only segment 0.
type place struct {
	segment      uint64
	offset, size uint32
}

var (
	errChecksum  = errors.New("a segment does not match its checksum")
	errMalformed = errors.New("a segment holds a malformed change")
)

func appendChange(data []byte, c change) []byte {
	data = append(data, byte(c.code))
	data = appendField(data, c.key.Kind)
	data = appendField(data, c.key.ID)
	data = binary.AppendUvarint(data, uint64(c.n))
	if c.code.versioned() {
		data = binary.BigEndian.AppendUint64(data, uint64(c.version))
	}
	return appendField(data, c.value)
}

func appendField[T string | []byte](data []byte, field T) []byte {
	return append(binary.AppendUvarint(data, uint64(len(field))), field...)
}

func appendChecksum(data []byte) []byte {
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// checked returns data without its checksum.
func checked(data []byte) ([]byte, error) {
	end := len(data) - crc32.Size
	if end < 0 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return nil, errChecksum
	}
	return data[:end], nil
}

// decodeSegment visits each change of a segment. Values point into data.
func decodeSegment(seq uint64, data []byte, visit func(change, place) error) error {
	body, err := checked(data)
	if err != nil {
		return err
	}
	d := decoder{rest: body}
	for len(d.rest) > 0 {
		c := change{code: code(d.take(1)[0])}
		c.key = store.Key{Kind: d.kinds.text(d.field()), ID: d.ids.text(d.field())}
		c.n = int64(d.number())
		if c.code.versioned() && len(d.take(8)) == 8 {
			c.version = store.Version(binary.BigEndian.Uint64(body[len(body)-len(d.rest)-8:]))
		}
		c.value = d.field()
		if d.failed || c.code < codePut || c.code > codeRelease {
			return errMalformed
		}
		if err := visit(c, placeOf(seq, len(body)-len(d.rest), c)); err != nil {
			return err
		}
	}
	return nil
}

// placeOf locates the value of a change that ends at an offset.
func placeOf(seq uint64, end int, c change) place {
	return place{segment: seq, offset: uint32(end - len(c.value)), size: uint32(len(c.value))}
}

type decoder struct {
	rest       []byte
	failed     bool
	kinds, ids recentTexts
}

func (d *decoder) take(n uint64) (taken []byte) {
	if n > uint64(len(d.rest)) {
		d.failed = true
		return nil
	}
	taken, d.rest = d.rest[:n], d.rest[n:]
	return taken
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.failed = true
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) field() []byte { return d.take(d.number()) }

// recentTexts lets neighbouring changes, which mostly repeat their kinds and ids,
// share one string.
type recentTexts struct {
	texts [8]string
	next  int
}

func (r *recentTexts) text(raw []byte) string {
	for _, text := range &r.texts {
		if text == string(raw) {
			return text
		}
	}
	r.next = (r.next + 1) % len(r.texts)
	r.texts[r.next] = string(raw)
	return r.texts[r.next]
}
