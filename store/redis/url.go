package redis

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/belfry-alerts/belfry/internal/tlsconf"
	"github.com/belfry-alerts/belfry/plugins"
)

// go-redis has URL parsers too, but their errors quote the URL, and they take
// options, such as reading from replicas, that would break the store's promises.
// No error here quotes the URL: any part may be a piece of a badly escaped password.

var parameters = []string{
	"addr", "cluster", "master_name", "db", "username", "password",
	"ca_file", "cert_file", "key_file", "server_name", "insecure_skip_verify",
}

var errMalformed = errors.New("it is malformed: write redis://user:password@host:port/db, " +
	"with any @ / ? # % & or ; in a password percent-encoded")

// server is what a URL says.
type server struct {
	goredis.UniversalOptions
	unix bool
}

func parseURL(raw string) (*server, error) {
	u, query, err := splitURL(raw)
	if err != nil {
		return nil, err
	}
	s := &server{unix: u.Scheme == "unix"}
	// The user and password before the @ go to every server. Those in the query
	// take their place on the servers with the data, as in go-redis's own URLs.
	s.SentinelUsername = u.User.Username()
	s.SentinelPassword, _ = u.User.Password()
	s.Username, s.Password = s.SentinelUsername, s.SentinelPassword
	if query.Has("password") {
		s.Username, s.Password = query.Get("username"), query.Get("password")
	}
	s.Username = cmp.Or(query.Get("username"), s.Username)
	if s.Username != "" && s.Password == "" {
		return nil, errors.New("it has a user and no password: a password alone goes after a colon, as in redis://:password@host")
	}
	for _, read := range []func(*url.URL, url.Values) error{s.readMode, s.readAddrs, s.readDB, s.readTLS} {
		if err := read(u, query); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func splitURL(raw string) (*url.URL, url.Values, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || strings.Contains(raw, "#") {
		return nil, nil, errMalformed
	}
	if !slices.Contains([]string{"redis", "rediss", "unix"}, u.Scheme) || u.Opaque != "" {
		return nil, nil, errors.New("it must start with redis://, rediss:// or unix://")
	}
	// A plus sign is far more often part of a password than a space.
	query, err := url.ParseQuery(strings.ReplaceAll(u.RawQuery, "+", "%2B"))
	if err != nil || strings.Contains(u.RawQuery, "@") || u.Scheme != "unix" && strings.Contains(u.Path, "@") {
		return nil, nil, errMalformed
	}
	for name, values := range query {
		if !slices.Contains(parameters, name) {
			return nil, nil, fmt.Errorf("it has a parameter other than %s", strings.Join(parameters, ", "))
		}
		if len(values) > 1 && name != "addr" {
			return nil, nil, fmt.Errorf("it gives %s twice", name)
		}
	}
	return u, query, nil
}

func (s *server) readMode(_ *url.URL, query url.Values) (err error) {
	s.MasterName = query.Get("master_name")
	if s.IsClusterMode, err = flag(query, "cluster"); err != nil {
		return err
	}
	several := s.IsClusterMode || s.MasterName != ""
	switch {
	case query.Has("master_name") && s.MasterName == "":
		return errors.New("master_name is empty")
	case s.IsClusterMode && s.MasterName != "":
		return errors.New("cluster=true and master_name exclude each other")
	case several && s.unix:
		return errors.New("unix:// reaches one server, not a cluster or sentinels")
	case !several && query.Has("addr"):
		return errors.New("addr needs cluster=true or master_name")
	}
	return nil
}

func (s *server) readAddrs(u *url.URL, query url.Values) error {
	if s.unix {
		if u.Host != "" || u.Path == "" {
			return errors.New("a socket needs its whole path, as in unix:///run/redis.sock")
		}
		s.Addrs = []string{u.Path}
		return nil
	}
	defaultPort := "6379"
	if s.MasterName != "" {
		defaultPort = "26379"
	}
	for _, addr := range append([]string{u.Host}, query["addr"]...) {
		parts := url.URL{Host: addr}
		host, port := parts.Hostname(), cmp.Or(parts.Port(), defaultPort)
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 || host == "" || strings.Contains(addr, ",") || strings.Contains(host, ":") && addr[0] != '[' {
			return errors.New("each address must be one host or host:port; further ones go in addr parameters")
		}
		s.Addrs = append(s.Addrs, net.JoinHostPort(host, port))
	}
	return nil
}

func (s *server) readDB(u *url.URL, query url.Values) (err error) {
	db := query.Get("db")
	if inPath := strings.Trim(u.Path, "/"); !s.unix && inPath != "" {
		if db != "" {
			return errors.New("it gives the database twice")
		}
		db = inPath
	}
	if s.DB, err = strconv.Atoi(cmp.Or(db, "0")); err != nil || s.DB < 0 {
		return errors.New("the database must be a number, as in redis://host/0")
	}
	if s.DB != 0 && s.IsClusterMode {
		return errors.New("a cluster has only database 0: use a namespace instead")
	}
	return nil
}

func (s *server) readTLS(u *url.URL, query url.Values) (err error) {
	settings := tlsconf.Settings{
		CAFile:     plugins.Path(query.Get("ca_file")),
		CertFile:   plugins.Path(query.Get("cert_file")),
		KeyFile:    plugins.Path(query.Get("key_file")),
		ServerName: query.Get("server_name"),
	}
	if settings.InsecureSkipVerify, err = flag(query, "insecure_skip_verify"); err != nil {
		return err
	}
	if u.Scheme == "rediss" {
		s.TLSConfig, err = settings.Config()
	} else if !settings.IsZero() {
		err = errors.New("its TLS parameters need rediss://")
	}
	return err
}

func flag(query url.Values, name string) (bool, error) {
	if !query.Has(name) {
		return false, nil
	}
	on, err := strconv.ParseBool(query.Get(name))
	if err != nil {
		return false, fmt.Errorf("%s must be true or false", name)
	}
	return on, nil
}

func (s *server) newClient() goredis.UniversalClient {
	options := s.UniversalOptions
	options.ContextTimeoutEnabled = true // or a deadline would not bound a read
	// A retry is safe, as each commit leaves a receipt. Few and quick ones mend a
	// dropped connection, and leave the caller its time to fail open.
	options.MaxRetries, options.MaxRetryBackoff, options.DialerRetries = 2, 50*time.Millisecond, 1
	if s.IsClusterMode {
		options.MaxRetries = -1 // it retries as it follows redirects
	}
	// None of these extras is used, and each costs round trips or system calls.
	options.Protocol, options.DisableIdentity, options.PipelinePoolSize = 2, true, -1
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return goredis.NewUniversalClient(&options)
}

// String says where the server is, with no secret.
func (s *server) String() string {
	addrs := strings.Join(s.Addrs, ", ")
	switch {
	case s.IsClusterMode:
		return "cluster " + addrs
	case s.MasterName != "":
		return "master " + s.MasterName + " of sentinels " + addrs
	}
	return addrs
}

// Secrets lists the passwords in a URL, both decoded and as written, for a log
// to leave out. Of a URL that cannot be read, the whole is secret.
func Secrets(rawURL string) []string {
	secrets := []string{rawURL}
	if u, query, err := splitURL(rawURL); err == nil {
		password, _ := u.User.Password()
		secrets = []string{password, query.Get("password")}
		for _, pattern := range []string{`://[^:/?]*:([^/?]*)@`, `[?&]password=([^&\s]*)`} {
			if match := regexp.MustCompile(pattern).FindStringSubmatch(rawURL); match != nil {
				secrets = append(secrets, match[1])
			}
		}
	}
	slices.Sort(secrets)
	return slices.DeleteFunc(slices.Compact(secrets), func(secret string) bool { return secret == "" })
}
