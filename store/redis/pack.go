package redis

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/belfry-alerts/belfry/store"
)

// versionSize is the length of a version, which also leads each stored value.
const versionSize = 8

// list is a MessagePack array in the making. Scripts get their bulk that way:
// one argument costs Redis far less than thousands, and Lua unpacks it in C.
type list struct {
	count int
	data  []byte
}

const (
	packFalse   = 0xc2
	packTrue    = 0xc3
	packFloat64 = 0xcb
	packStr8    = 0xd9
	packStr32   = 0xdb
	packArray32 = 0xdd
	packMaxTiny = 0x7f
)

func (l *list) reset() { l.count, l.data = 0, l.data[:0] }

func (l *list) add(first byte) {
	l.count++
	l.data = append(l.data, first)
}

func (l *list) flag(on bool) {
	if on {
		l.add(packTrue)
	} else {
		l.add(packFalse)
	}
}

func (l *list) number(n int64) {
	if 0 <= n && n <= packMaxTiny {
		l.add(byte(n))
		return
	}
	l.add(packFloat64)
	l.data = binary.BigEndian.AppendUint64(l.data, math.Float64bits(float64(n)))
}

// beginText starts a string whose size bytes the caller appends.
func (l *list) beginText(size int) {
	if size <= math.MaxUint8 {
		l.add(packStr8)
		l.data = append(l.data, byte(size))
		return
	}
	l.add(packStr32)
	l.data = binary.BigEndian.AppendUint32(l.data, uint32(size))
}

func (l *list) text(s string) {
	l.beginText(len(s))
	l.data = append(l.data, s...)
}

func (l *list) bytes(b []byte) {
	l.beginText(len(b))
	l.data = append(l.data, b...)
}

// digits adds a number as the text that a Redis command takes.
func (l *list) digits(n int64) { l.bytes(strconv.AppendInt(make([]byte, 0, 20), n, 10)) }

// versioned adds one string: a version, then value.
func (l *list) versioned(version store.Version, value []byte) {
	l.beginText(versionSize + len(value))
	l.data = append(binary.BigEndian.AppendUint64(l.data, uint64(version)), value...)
}

// join adds the values of another list.
func (l *list) join(other list) {
	l.count += other.count
	l.data = append(l.data, other.data...)
}

func (l *list) appendTo(dst []byte) []byte { return append(appendArray(dst, l.count), l.data...) }

func appendArray(dst []byte, count int) []byte {
	return binary.BigEndian.AppendUint32(append(dst, packArray32), uint32(count))
}
