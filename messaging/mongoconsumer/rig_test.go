package mongoconsumer_test

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/messaging/mongoconsumer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	patience = 3 * time.Minute
	tick     = 10 * time.Millisecond
	// noPolls leaves everything to the change stream.
	noPolls = time.Hour
)

type (
	message  = mongoconsumer.Message
	settings = mongoconsumer.Options
)

// rig is a collection of its own, and a record of what its consumers did.
type rig struct {
	testing.TB
	uri        string
	collection *mongo.Collection

	// hang has the network swallow the next read of a cursor, with its connection left open.
	hang atomic.Bool
	// lanes, if set, bounds what the consumers keep in memory.
	lanes int

	mu      sync.Mutex
	handled []string
	log     bytes.Buffer
}

// onOneServer runs cases that share a mongod.
func onOneServer(t *testing.T, sideBySide bool, cases map[string]func(*rig)) {
	t.Parallel()
	uri := testkit.Mongo(t)
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			if sideBySide {
				t.Parallel()
			}
			run(newRig(t, uri))
		})
	}
}

func newRig(t testing.TB, uri string) *rig {
	r := &rig{TB: t, uri: uri}
	r.collection = r.connect(uri).Database("app").Collection("c" + bson.NewObjectID().Hex())
	require.NoError(t, r.collection.Database().CreateCollection(t.Context(), r.collection.Name()))
	return r
}

func (r *rig) connect(uri string) *mongo.Client {
	client, err := mongo.Connect(options.Client().ApplyURI(uri).SetDialer(r))
	require.NoError(r, err)
	r.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = client.Disconnect(ctx)
	})
	return client
}

func (r *rig) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return hangingConn{conn, &r.hang}, nil
}

type hangingConn struct {
	net.Conn
	hang *atomic.Bool
}

func (c hangingConn) Write(request []byte) (int, error) {
	if c.hang.Load() && bytes.Contains(request, []byte("getMore")) && c.hang.Swap(false) {
		return len(request), nil
	}
	return c.Conn.Write(request)
}

type replica struct {
	*mongoconsumer.Consumer
	stop func()
}

// start runs a consumer. By default it is billing, and notes each message.
func (r *rig) start(s settings) replica { return r.startVia(r.uri, s) }

func (r *rig) startVia(uri string, s settings) replica {
	s.Recipient, s.PollInterval = cmp.Or(s.Recipient, "billing"), cmp.Or(s.PollInterval, noPolls)
	s.Backoff, s.Log = cmp.Or(s.Backoff, tick), cmp.Or(s.Log, slog.New(slog.NewTextHandler(r, nil)))
	if s.Handle == nil && s.HandleBatch == nil {
		s.Handle = r.note
	}
	client := r.connect(uri + "&appName=" + r.collection.Name())
	consumer, err := mongoconsumer.New(client.Database("app").Collection(r.collection.Name()), s)
	require.NoError(r, err)
	if r.lanes > 0 {
		consumer.LimitLanes(r.lanes)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(r, consumer.Run(ctx)) })
	stop := func() { cancel(); running.Wait() }
	r.Cleanup(stop)
	return replica{consumer, stop}
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) note(_ context.Context, m *message) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handled = append(r.handled, name(m))
	return nil
}

func (r *rig) noted() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.handled)
}

func name(m *message) string {
	text, _ := m.ID.StringValueOK()
	return text
}

// doc is a message with an _id, and further fields in pairs.
func doc(id any, fields ...any) bson.M {
	document := bson.M{"_id": id}
	for pair := range slices.Chunk(fields, 2) {
		document[pair[0].(string)] = pair[1]
	}
	return document
}

func (r *rig) insert(documents ...bson.M) {
	_, err := r.collection.InsertMany(r.Context(), documents)
	require.NoError(r, err)
}

func (r *rig) until(what string, done func() bool) {
	r.Helper()
	// The pauses grow, so that asking does not starve a slow machine of the answer.
	for began := time.Now(); !done(); time.Sleep(max(tick, min(time.Since(began)/50, time.Second))) {
		if time.Since(began) > patience {
			r.Fatalf("gave up waiting for %s; handled: %.20q; log:\n%.4000s", what, r.noted(), r.logged())
		}
	}
}

func (r *rig) count(filter bson.M) int {
	n, err := r.collection.CountDocuments(r.Context(), filter)
	require.NoError(r, err)
	return int(n)
}

// awaitMarks waits until billing is done with the messages.
func (r *rig) awaitMarks(ids ...any) {
	r.Helper()
	r.until("marks", func() bool {
		return r.count(bson.M{"_id": bson.M{"$in": ids}, "handled_by.billing": bson.M{"$exists": true}}) == len(ids)
	})
}

func (r *rig) awaitDrained() {
	r.Helper()
	r.until("the backlog to go", func() bool { return r.count(bson.M{"handled_at": nil, "dead_at": nil}) == 0 })
}

func (r *rig) stored(id any) bson.Raw {
	document, err := r.collection.FindOne(r.Context(), bson.M{"_id": id}).Raw()
	require.NoError(r, err)
	return document
}

func (r *rig) outcome(id any) string {
	text, _ := r.stored(id).Lookup("handled_by", "billing", "outcome").StringValueOK()
	return text
}

// streams returns how many events the server has sent to each change stream that is being read.
func (r *rig) streams() (events []int64) {
	cursor, err := r.collection.Database().Client().Database("admin").Aggregate(r.Context(), bson.A{
		bson.M{"$currentOp": bson.M{}},
		bson.M{"$match": bson.M{"appName": r.collection.Name(), "cursor.tailable": true}},
	})
	require.NoError(r, err)
	var operations []bson.Raw
	require.NoError(r, cursor.All(r.Context(), &operations))
	for _, operation := range operations {
		events = append(events, operation.Lookup("cursor", "nDocsReturned").AsInt64())
	}
	return events
}

func (r *rig) awaitStream() {
	r.until("the change stream", func() bool { return len(r.streams()) > 0 })
}

func (r *rig) delivered() int64 { return slices.Max(append(r.streams(), 0)) }

// breakCommand has the server fail a command of this rig's consumers, and returns a wait for it to have happened.
func (r *rig) breakCommand(command string, mode any, how bson.M) (await func()) {
	admin := r.collection.Database().Client().Database("admin")
	configure := func(mode any) int64 {
		how["failCommands"], how["appName"] = bson.A{command}, r.collection.Name()
		reply, err := admin.RunCommand(context.Background(),
			bson.D{{Key: "configureFailPoint", Value: "failCommand"}, {Key: "mode", Value: mode}, {Key: "data", Value: how}}).Raw()
		require.NoError(r, err)
		return reply.Lookup("count").AsInt64()
	}
	before := configure(mode)
	r.Cleanup(func() { configure("off") })
	return func() {
		require.NoError(r, admin.RunCommand(r.Context(), bson.D{
			{Key: "waitForFailPoint", Value: "failCommand"}, {Key: "timesEntered", Value: before + 1}, {Key: "maxTimeMS", Value: patience.Milliseconds()},
		}).Err())
	}
}

func (c replica) troubleIs(kind mongoconsumer.TroubleKind) func() bool {
	return func() bool { return cmp.Or(c.Stats().Trouble, &mongoconsumer.Trouble{}).Kind == kind }
}
