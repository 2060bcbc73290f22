package mongoconsumer

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// maxKeySize bounds a key, since the keys with work are kept in memory.
const maxKeySize = 1024

// Message is a document as it was stored just before the handler was called.
type Message struct {
	ID     bson.RawValue
	Sender string
	// Key is empty if there is none. A number is given in decimal, an ObjectId or a UUID in hex.
	Key string
	// Version is nil unless the message has a key and a version.
	Version *int64
	// InReplyTo is the ID of the message that this one answers, or zero.
	InReplyTo bson.RawValue
	// Attempt is 1 until the message has failed.
	Attempt int
	// Document is the whole document.
	Document bson.Raw

	rejected error
}

// Decode reads the body that Send or Reply wrote.
func (m *Message) Decode(into any) error {
	body, err := m.Document.LookupErr("body")
	if err != nil {
		return errors.New("the message has no body")
	}
	return body.Unmarshal(into)
}

// Reject makes the message a dead letter with no further attempt, provided that the
// handler goes on to return nil. Under Halt, the rest of its batch stays waiting.
func (m *Message) Reject(cause error) { m.rejected = cmp.Or(cause, errors.New("rejected")) }

// lane is what a replica leases: a key's messages, all the keyless ones, or a single one.
type lane struct {
	name string
	// key is zero unless this is a key's lane, and label is that key as text.
	key   bson.RawValue
	label string
	// single is set if the lane is one message.
	single *head
}

// head is as much of a message as it takes to put it in order.
type head struct {
	id      bson.RawValue
	lane    lane
	version *int64
	size    int64
	// malformed says why the key or the version is of no use.
	malformed error
}

// readHead reads a projection made with headFields, or a whole document. It keeps no part of it.
func readHead(document bson.Raw, orderKeyless bool) head {
	h := head{id: detach(document.Lookup("_id"))}
	h.size, _ = document.Lookup("size").AsInt64OK()
	h.lane, h.malformed = keyLane(document.Lookup("key"))
	switch version := document.Lookup("version"); {
	case h.malformed != nil, h.lane.key.IsZero() && !orderKeyless:
		h.lane = lane{name: fmt.Sprintf("message/%x", sha256.Sum256([]byte(idText(h.id)))), single: &h}
	case !h.lane.key.IsZero() && !absent(version):
		if number, ok := wholeNumber(version); ok && number >= 0 {
			h.version = &number
		} else {
			h.malformed = errors.New("version: it must be a whole number, 0 or more")
		}
	}
	return h
}

// headFields projects the head of the document at a path such as $$ROOT.
func headFields(root string) bson.M {
	return bson.M{"_id": root + "._id", "key": root + ".key", "version": root + ".version", "size": bson.M{"$bsonSize": root}}
}

// keyLane gives one name to the keys that MongoDB holds equal, such as 7 and 7.0.
func keyLane(key bson.RawValue) (lane, error) {
	var kind, label string
	number, isWhole := wholeNumber(key)
	switch {
	case absent(key), key.Type == bson.TypeString && key.StringValue() == "":
		return lane{name: "keyless"}, nil
	case len(key.Value) > maxKeySize+5:
		return lane{}, fmt.Errorf("key: it is longer than %d bytes", maxKeySize)
	case key.Type == bson.TypeString:
		kind, label = "key", key.StringValue()
	case isWhole:
		kind, label = "number", strconv.FormatInt(number, 10)
	case key.Type == bson.TypeObjectID:
		kind, label = "objectid", key.ObjectID().Hex()
	case key.Type == bson.TypeBinary:
		subtype, data := key.Binary()
		kind, label = fmt.Sprint("binary", subtype), fmt.Sprintf("%x", data)
	default:
		return lane{}, errors.New("key: it must be a text, a whole number, an ObjectId or a UUID")
	}
	return lane{name: kind + "/" + label, key: detach(key), label: label}, nil
}

func absent(value bson.RawValue) bool { return value.IsZero() || value.Type == bson.TypeNull }

func wholeNumber(value bson.RawValue) (int64, bool) {
	if double, ok := value.DoubleOK(); ok {
		return int64(double), double == float64(int64(double))
	}
	return value.AsInt64OK()
}

// idText makes an _id of any type fit to be a map's key.
func idText(id bson.RawValue) string { return string(byte(id.Type)) + string(id.Value) }

// detach copies a value, so that it does not keep a cursor's whole batch in memory.
func detach(value bson.RawValue) bson.RawValue {
	return bson.RawValue{Type: value.Type, Value: append([]byte(nil), value.Value...)}
}

func rawValue(value any) (bson.RawValue, error) {
	kind, data, err := bson.MarshalValue(value)
	return bson.RawValue{Type: kind, Value: data}, err
}
