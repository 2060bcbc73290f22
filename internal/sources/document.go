package sources

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/intake"
)

// registry takes a number or a boolean where a text is due, and a version in quotes, as /v1/alerts does.
var registry = sync.OnceValue(func() *bson.Registry {
	r := bson.NewRegistry()
	r.RegisterTypeDecoder(reflect.TypeFor[string](), bson.ValueDecoderFunc(decodeText))
	r.RegisterTypeDecoder(reflect.TypeFor[int64](), bson.ValueDecoderFunc(decodeWhole))
	return r
})

// read checks a document. It passes over other fields than an alert's, which are the application's own.
func read(document bson.Raw) (alerts.Input, error) {
	var alert intake.Alert
	decoder := bson.NewDecoder(bson.NewDocumentReader(bytes.NewReader(document)))
	decoder.SetRegistry(registry())
	if err := decoder.Decode(&alert); err != nil {
		if field, ok := errors.AsType[*bson.DecodeError](err); ok {
			err = fmt.Errorf("%s: %w", strings.Join(field.Keys(), "."), field.Unwrap())
		}
		return alerts.Input{}, err
	}
	return alert.Input()
}

func decodeWhole(ctx bson.DecodeContext, reader bson.ValueReader, into reflect.Value) error {
	var text string
	if err := decodeText(ctx, reader, reflect.ValueOf(&text).Elem()); err != nil {
		return err
	}
	number, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return fmt.Errorf("%.40q is not a whole number below 2^63", text)
	}
	into.SetInt(number)
	return nil
}

func decodeText(ctx bson.DecodeContext, reader bson.ValueReader, into reflect.Value) error {
	var raw bson.RawValue
	decoder, err := ctx.LookupDecoder(reflect.TypeOf(raw))
	if err != nil {
		return err
	}
	if err := decoder.DecodeValue(ctx, reader, reflect.ValueOf(&raw).Elem()); err != nil {
		return err
	}
	switch raw.Type {
	case bson.TypeNull:
		into.SetString("")
	case bson.TypeString:
		into.SetString(raw.StringValue())
	case bson.TypeInt32, bson.TypeInt64:
		into.SetString(strconv.FormatInt(raw.AsInt64(), 10))
	case bson.TypeDouble:
		into.SetString(strconv.FormatFloat(raw.Double(), 'f', -1, 64))
	case bson.TypeDecimal128:
		into.SetString(raw.Decimal128().String())
	case bson.TypeBoolean:
		into.SetString(strconv.FormatBool(raw.Boolean()))
	case bson.TypeObjectID:
		into.SetString(raw.ObjectID().Hex())
	case bson.TypeDateTime:
		into.SetString(raw.Time().UTC().Format(time.RFC3339Nano))
	default:
		return errors.New("it must be a text, a number, a boolean, a date or an ObjectId")
	}
	return nil
}
