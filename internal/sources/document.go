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

// registry takes a number or a boolean where a text is due, as /v1/alerts does.
var registry = sync.OnceValue(func() *bson.Registry {
	r := bson.NewRegistry()
	r.RegisterTypeDecoder(reflect.TypeFor[string](), bson.ValueDecoderFunc(decodeText))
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

func decodeText(ctx bson.DecodeContext, reader bson.ValueReader, into reflect.Value) error {
	var value any
	decoder, err := ctx.LookupDecoder(reflect.TypeFor[any]())
	if err == nil {
		err = decoder.DecodeValue(ctx, reader, reflect.ValueOf(&value).Elem())
	}
	switch value := value.(type) {
	case nil:
	case string:
		into.SetString(value)
	case float64:
		into.SetString(strconv.FormatFloat(value, 'f', -1, 64))
	case int32, int64, bool, bson.Decimal128:
		into.SetString(fmt.Sprint(value))
	case bson.ObjectID:
		into.SetString(value.Hex())
	case bson.DateTime:
		into.SetString(value.Time().UTC().Format(time.RFC3339Nano))
	default:
		return errors.New("it must be a text, a number, a boolean, a date or an ObjectId")
	}
	return err
}
