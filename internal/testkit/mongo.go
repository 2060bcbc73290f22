package testkit

import (
	"context"
	"errors"
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// Mongo starts a replica set of one node, with test commands such as
// configureFailPoint enabled, and returns its URI once it takes writes.
func Mongo(t testing.TB) string {
	t.Helper()
	port := FreePort(t)
	addr := loopback(port)
	server := Start(t, exec.Command(Need(t, "mongod"),
		"--replSet", "rs0", "--bind_ip", "127.0.0.1", "--port", strconv.Itoa(port), "--dbpath", t.TempDir(),
		"--nounixsocket", "--wiredTigerCacheSizeGB", "0.25", "--oplogSize", "64", "--setParameter", "enableTestCommands=1"))
	await(t, server, "MongoDB to listen", func() error { return dialable(addr) })

	uri := "mongodb://" + addr + "/?directConnection=true"
	client, err := mongo.Connect(options.Client().ApplyURI(uri).SetTimeout(patience))
	require.NoError(t, err)
	ctx := context.Background()
	defer func() { require.NoError(t, client.Disconnect(ctx)) }()

	admin := client.Database("admin")
	set := bson.M{"_id": "rs0", "members": bson.A{bson.M{"_id": 0, "host": addr}}}
	require.NoError(t, admin.RunCommand(ctx, bson.M{"replSetInitiate": set}).Err())
	await(t, server, "MongoDB to take writes", func() error {
		var hello struct {
			Writable bool `bson:"isWritablePrimary"`
		}
		if err := admin.RunCommand(ctx, bson.M{"hello": 1}).Decode(&hello); err != nil || hello.Writable {
			return err
		}
		return errors.New("it is not the primary yet")
	})
	return uri
}
