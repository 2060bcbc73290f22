package mongoconsumer

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
)

// MaxSize is the size of the largest message that Send and Reply write: MongoDB's 16 MiB,
// less room for the marks.
const MaxSize = 16<<20 - 16<<10

// The server's codes for a document past its limit. Older servers use the second for updates.
const (
	codeTooLarge       = 10334
	codeUpdateTooLarge = 17419
)

// maxDepth is above the nesting that MongoDB stores, and ends the walk through a value that contains itself.
const maxDepth = 1000

// TooLargeError is what any write gives for a document that is too large. A handler
// that returns one makes its message a dead letter at once, since a retry cannot help.
type TooLargeError struct {
	// Size is how many bytes the document has at least, or 0 if it was the server that refused it.
	Size int
	// Err is the server's or the driver's error, if it came to that.
	Err error
}

func (e *TooLargeError) Error() string {
	if e.Err != nil {
		return "the document is too large: " + e.Err.Error()
	}
	return fmt.Sprintf("the document is too large: %d bytes or more, and the limit is %d", e.Size, MaxSize)
}

func (e *TooLargeError) Unwrap() error { return e.Err }

// sizeError is the one place that judges a size, known beforehand or told by a write's error.
func sizeError(size int, err error) error {
	if size > MaxSize || hasCode(err, codeTooLarge) || hasCode(err, codeUpdateTooLarge) || errors.Is(err, driver.ErrDocumentTooLarge) {
		return &TooLargeError{Size: size, Err: err}
	}
	return err
}

// encode refuses what is plainly too large before spending memory on it.
func encode(e envelope) (bson.Raw, error) {
	var least leastSize
	if err := least.add(reflect.ValueOf(e.Body), 0); err != nil {
		return nil, err
	}
	document, err := bson.Marshal(e)
	return document, sizeError(len(document), err)
}

// leastSize is a size that an encoding cannot be below.
type leastSize int

func (n *leastSize) grow(by int) error {
	*n += leastSize(by)
	return sizeError(int(*n), nil)
}

func (n *leastSize) add(v reflect.Value, depth int) error {
	if depth > maxDepth {
		return errors.New("the body contains itself, or is nested too deeply")
	}
	if !v.IsValid() || encodesItself(v.Type()) {
		return nil
	}
	switch v.Kind() {
	case reflect.String:
		return n.grow(v.Len())
	case reflect.Int64, reflect.Int, reflect.Int32, reflect.Float32, reflect.Float64:
		if !v.IsZero() { // A zero may be omitted.
			return n.grow(4)
		}
	case reflect.Pointer, reflect.Interface:
		return n.add(v.Elem(), depth+1)
	case reflect.Slice, reflect.Array:
		if err := n.grow(v.Len()); err != nil || v.Type().Elem().Kind() == reflect.Uint8 {
			return err
		}
		for i := range v.Len() {
			if err := n.add(v.Index(i), depth+1); err != nil {
				return err
			}
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			if err := cmp.Or(n.add(key, depth+1), n.add(value, depth+1)); err != nil {
				return err
			}
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("bson"), ","); !field.IsExported() || name == "-" {
				continue
			}
			if err := n.add(value, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// encodesItself reports whether a type's encoding may be smaller than its content.
func encodesItself(t reflect.Type) bool {
	if t.PkgPath() == "" && t.Kind() != reflect.Pointer {
		return false
	}
	if t.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	return t.Implements(reflect.TypeFor[bson.Marshaler]()) || t.Implements(reflect.TypeFor[bson.ValueMarshaler]())
}
