package testkit_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/belfry-alerts/belfry/internal/testkit"
)

func TestMongoServesChangeStreams(t *testing.T) {
	client, err := mongo.Connect(options.Client().ApplyURI(testkit.Mongo(t)))
	require.NoError(t, err)
	defer func() { require.NoError(t, client.Disconnect(t.Context())) }()
	stream, err := client.Database("app").Watch(t.Context(), mongo.Pipeline{})
	require.NoError(t, err)
	require.NoError(t, stream.Close(t.Context()))
}
