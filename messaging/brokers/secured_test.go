package brokers_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/messaging/internal/checktest"
	"github.com/belfry-alerts/belfry/messaging/mongoconsumer"
)

// secured has one self-signed certificate, which servers show and demand of their clients.
type secured struct {
	*testing.T
	// file holds the certificate and its key.
	file   string
	config *tls.Config
}

func newSecured(t *testing.T) secured {
	t.Parallel()
	s := secured{T: t}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	pair, err := tls.X509KeyPair(both, both)
	require.NoError(t, err)
	pool := x509.NewCertPool()
	pool.AddCert(pair.Leaf)
	s.file = s.save(both)
	s.config = &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: pool, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert}
	return s
}

func (s secured) ok(_ any, err error) { require.NoError(s, err) }

func (s secured) save(content []byte) string {
	path := filepath.Join(s.TempDir(), "file")
	require.NoError(s, os.WriteFile(path, content, 0o600))
	return path
}

func (s secured) watch(checkType string, settings with) *checktest.Watch {
	files := with{"tls": with{"ca_file": s.file, "cert_file": s.file, "key_file": s.file}}
	return checktest.Start(s.T, types()[checkType], checktest.Merge(settings, files))
}

func TestKafkaWithClientCertificates(t *testing.T) {
	s := newSecured(t)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.TLS(s.config))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	assert.EqualError(t, s.watch("kafka", with{"brokers": cluster.ListenAddrs(), "group": "g"}).Try(), `no group matches "g"`)
}

func TestRedisWithClientCertificates(t *testing.T) {
	s, port := newSecured(t), strconv.Itoa(testkit.FreePort(t))
	testkit.Redis(t, "--tls-port", port, "--tls-cert-file", s.file, "--tls-key-file", s.file, "--tls-ca-cert-file", s.file).
		Do("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM")
	s.watch("redis-streams", with{"url": "rediss://127.0.0.1:" + port, "stream": "s"}).Holds(time.Minute)
}

func TestAnAdminAPIWithClientCertificates(t *testing.T) {
	s := newSecured(t)
	api := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"name": "q", "messages": 0}`) }))
	api.TLS = s.config
	api.StartTLS()
	t.Cleanup(api.Close)
	s.watch("rabbitmq", with{"url": api.URL, "queue": "q"}).Holds(time.Minute)
}

func (s secured) nkey(create func() (nkeys.KeyPair, error)) (pair nkeys.KeyPair, public string, seed []byte) {
	pair, err := create()
	require.NoError(s, err)
	public, err = pair.PublicKey()
	require.NoError(s, err)
	seed, err = pair.Seed()
	require.NoError(s, err)
	return pair, public, seed
}

// trustOperator has a server take users by their JWT, and returns the creds file of one.
func (s secured) trustOperator(o *server.Options) string {
	operator, operatorKey, _ := s.nkey(nkeys.CreateOperator)
	account, accountKey, _ := s.nkey(nkeys.CreateAccount)
	_, systemKey, _ := s.nkey(nkeys.CreateAccount)
	_, userKey, seed := s.nkey(nkeys.CreateUser)
	o.TrustedKeys, o.SystemAccount, o.AccountResolver = []string{operatorKey}, systemKey, &server.MemAccResolver{}
	withJetStream := jwt.NewAccountClaims(accountKey)
	withJetStream.Limits.DiskStorage = jwt.NoLimit
	for _, claims := range []*jwt.AccountClaims{withJetStream, jwt.NewAccountClaims(systemKey)} {
		token, err := claims.Encode(operator)
		require.NoError(s, err)
		require.NoError(s, o.AccountResolver.Store(claims.Subject, token))
	}
	token, err := jwt.NewUserClaims(userKey).Encode(account)
	require.NoError(s, err)
	creds, err := jwt.FormatUserConfig(token, seed)
	require.NoError(s, err)
	return s.save(creds)
}

func TestEachWayToSignInToNATS(t *testing.T) {
	for setting, demand := range map[string]func(secured, *server.Options) string{
		"token": func(_ secured, o *server.Options) string {
			o.Authorization = "s3cret"
			return o.Authorization
		},
		"nkey_file": func(s secured, o *server.Options) string {
			_, public, seed := s.nkey(nkeys.CreateUser)
			o.Nkeys = []*server.NkeyUser{{Nkey: public}}
			return s.save(seed)
		},
		"creds_file": secured.trustOperator,
	} {
		t.Run(setting, func(t *testing.T) {
			s := newSecured(t)
			o := &server.Options{Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, TLSConfig: s.config, TLSTimeout: 60, AuthTimeout: 60}
			credential := demand(s, o)
			broker, err := server.NewServer(o)
			require.NoError(t, err)
			broker.Start()
			t.Cleanup(broker.Shutdown)
			require.True(t, broker.ReadyForConnections(time.Minute))
			settings := with{"url": broker.ClientURL(), "stream": "*"}
			require.ErrorContains(t, s.watch("nats", settings).Try(), "Authorization Violation")
			settings[setting] = credential
			assert.EqualError(t, s.watch("nats", settings).Try(), `no stream matches "*"`)
		})
	}
}

// mongod starts a replica set that demands TLS and a user. It returns its URI for a user, and makes root.
func (s secured) mongod() (uri func(user string) string) {
	port := strconv.Itoa(testkit.FreePort(s))
	testkit.Start(s, exec.Command(testkit.Need(s, "mongod"), "--replSet", "rs0", "--bind_ip", "127.0.0.1", "--port", port, "--dbpath", s.TempDir(),
		"--nounixsocket", "--wiredTigerCacheSizeGB", "0.25", "--oplogSize", "64", "--keyFile", s.save([]byte(rand.Text())),
		"--tlsMode", "requireTLS", "--tlsCertificateKeyFile", s.file, "--tlsCAFile", s.file))
	address := "127.0.0.1:" + port + "/?directConnection=true&serverSelectionTimeoutMS=120000"
	admin := s.connect("mongodb://" + address).Database("admin")
	set := bson.M{"_id": "rs0", "members": bson.A{bson.M{"_id": 0, "host": "127.0.0.1:" + port}}}
	require.NoError(s, admin.RunCommand(s.Context(), bson.M{"replSetInitiate": set}).Err())
	s.eventually(func() bool { return admin.RunCommand(s.Context(), createUser("root", "root")).Err() == nil })
	return func(user string) string { return "mongodb://" + user + ":s3cret@" + address }
}

func (s secured) eventually(done func() bool) {
	require.Eventually(s, done, 2*time.Minute, 50*time.Millisecond)
}

func (s secured) connect(uri string) *mongo.Client {
	client, err := mongo.Connect(options.Client().ApplyURI(uri).SetTLSConfig(s.config))
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, client.Disconnect(context.Background())) })
	return client
}

func createUser(name string, role any) bson.D {
	return bson.D{{Key: "createUser", Value: name}, {Key: "pwd", Value: "s3cret"}, {Key: "roles", Value: bson.A{role}}}
}

func TestMongoDBNeedsNoMoreRightsThanTheDocsSay(t *testing.T) {
	s := newSecured(t)
	uri := s.mongod()
	root := s.connect(uri("root"))
	may := func(collection string, actions ...string) bson.M {
		return bson.M{"resource": bson.M{"db": "app", "collection": collection}, "actions": actions}
	}
	rights := bson.A{may("msg", "find", "update", "changeStream", "listIndexes"), may("msg_leases", "find", "insert", "update", "remove")}
	for _, command := range []bson.D{
		{{Key: "createRole", Value: "consumer"}, {Key: "privileges", Value: rights}, {Key: "roles", Value: bson.A{}}},
		createUser("billing", "consumer"), createUser("watcher", bson.M{"role": "read", "db": "app"}),
	} {
		require.NoError(t, root.Database("admin").RunCommand(t.Context(), command).Err())
	}
	messages := root.Database("app").Collection("msg")
	s.ok(messages.InsertOne(t.Context(), bson.M{"topic": "orders"}))

	for checkType, settings := range map[string]with{"mongodb-queue": {"collection": "msg", "waiting": with{}}, "morphium": nil} {
		watch := s.watch(checkType, checktest.Merge(with{"uri": uri("watcher"), "database": "app", "dead_letters": "dead"}, settings))
		watch.Holds(time.Minute)
		assert.EqualValues(t, 1, watch.Lag()["lag_messages"], checkType)
	}

	consumer, err := mongoconsumer.New(s.connect(uri("billing")).Database("app").Collection("msg"), mongoconsumer.Options{
		Recipient: "billing", PollInterval: time.Hour, Log: slog.New(slog.DiscardHandler),
		Handle: func(context.Context, *mongoconsumer.Message) error { return nil },
	})
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, consumer.Run(t.Context())) })
	t.Cleanup(running.Wait)
	for version := range 2 {
		s.ok(messages.InsertOne(t.Context(), bson.M{"key": "k", "version": version}))
		s.eventually(func() bool {
			waiting, err := messages.CountDocuments(t.Context(), bson.M{"handled_at": nil})
			return err == nil && waiting == 0 && consumer.Stats().Trouble == nil
		})
	}
}
