package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belfry-alerts/belfry/internal/checks"
	"github.com/belfry-alerts/belfry/internal/client"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/jobs"
	"github.com/belfry-alerts/belfry/internal/runner"
	"github.com/belfry-alerts/belfry/internal/tlsconf"
	"github.com/belfry-alerts/belfry/plugins"
)

// connection is the flags that say how to reach a replica.
type connection struct {
	client.Options
	caFile string
}

func (c *connection) addFlags(flags *pflag.FlagSet, timeout time.Duration) {
	c.Timeout = timeout
	flags.StringVar(&c.URL, "url", "http://"+defaultListen, "Belfry's address")
	flags.StringVar(&c.Token, "token", "", "a token, if Belfry has any")
	flags.StringVar(&c.caFile, "ca-file", "", "PEM certificates to trust in place of the system's")
	flags.Var(duration{value: &c.Timeout}, "timeout", "how long to wait for each answer")
	allowEnvironment(flags, "url", "token", "ca-file", "timeout")
}

func (a *app) connect(c connection) (_ *client.Client, err error) {
	a.secrets.Add(c.Token)
	if c.caFile != "" {
		if c.TLS, err = (tlsconf.Settings{CAFile: plugins.Path(c.caFile)}).Config(); err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
	}
	return client.New(c.Options)
}

// session is a command that calls a replica. Each command has its own, which its flags fill in.
type session struct {
	*app
	cmd        *cobra.Command
	connection connection
	client     *client.Client
	json, all  bool
	limit      int
	by         string
}

// remote gives a command the flags for calling a replica.
func (a *app) remote(cmd *cobra.Command) *session {
	s := &session{app: a, cmd: cmd, limit: runner.DefaultLimit}
	s.connection.addFlags(cmd.Flags(), 30*time.Second)
	cmd.Flags().BoolVar(&s.json, "json", false, "print JSON")
	return s
}

// acting adds the flag of a command whose effect is recorded with a name.
func (s *session) acting() *session {
	s.cmd.Flags().StringVar(&s.by, "by", "", "who does this, if not the user of this machine")
	allowEnvironment(s.cmd.Flags(), "by")
	return s
}

// listing adds the flags of a command that prints a list.
func (s *session) listing() *session {
	s.cmd.Flags().BoolVar(&s.all, "all", false, "list every one")
	s.cmd.Flags().IntVar(&s.limit, "limit", s.limit, "list at most this many")
	return s
}

// does sets what the command does, and returns the command.
func (s *session) does(run func(ctx context.Context, args []string) error) *cobra.Command {
	s.cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if s.all {
			s.limit = client.All
		} else if s.limit < 1 {
			return errors.New("--limit must be above zero")
		}
		if s.client, err = s.connect(s.connection); err != nil {
			return err
		}
		return run(cmd.Context(), args)
	}
	return s.cmd
}

func (s *session) who() string {
	if s.by != "" {
		return s.by
	}
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return os.Getenv("USER")
}

// show prints a reply: as it is for scripts, or else for people.
func (s *session) show(reply any, forPeople func()) error {
	if !s.json {
		forPeople()
		return nil
	}
	encoder := json.NewEncoder(s.out.w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(reply)
}

// view is how a list is fetched and printed.
type view[T any] struct {
	path, header string
	row          func(T) row
}

func (v view[T]) fetch(ctx context.Context, s *session, filter url.Values, limit int) (desk.Page[T], error) {
	return client.List[T](ctx, s.client, v.path, filter, limit)
}

func (v view[T]) pathOf(name string) string { return v.path + "/" + url.PathEscape(name) }

func (v view[T]) table(items []T) []row { return tabulate(v.header, items, v.row) }

// list prints what fits a filter, or the text for none.
func (v view[T]) list(ctx context.Context, s *session, filter url.Values, none string) error {
	page, err := v.fetch(ctx, s, filter, s.limit)
	if err != nil {
		return err
	}
	// A list that is never long comes whole.
	if page.Items = page.Items[:min(len(page.Items), s.limit)]; page.Next != "" || s.limit < page.Total {
		defer s.errs.line("These are %d of %d; --all lists the rest.", len(page.Items), page.Total)
	}
	return s.show(page, func() {
		if len(page.Items) == 0 {
			s.out.line("%s", none)
			return
		}
		s.out.table(v.table(page.Items))
		if isRemembered(page.Items[0]) {
			s.errs.line("Redis is away, so this is only what one replica knows.")
		}
	})
}

func isRemembered(item any) bool {
	job, _ := item.(jobs.Job)
	check, _ := item.(checks.Check)
	return job.Remembered || check.Remembered
}

// completes offers a list's items for the command's first argument.
func (v view[T]) completes(s *session, word func(T) string) {
	s.cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) (words []string, _ cobra.ShellCompDirective) {
		// A shell is waiting, and has no place for an error.
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		err := flagsFromEnvironment(cmd.Flags())
		if err == nil {
			s.client, err = s.connect(s.connection)
		}
		if err != nil || len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		page, _ := v.fetch(ctx, s, url.Values{"search": {typed}}, runner.MaxLimit)
		for _, item := range page.Items {
			// Senders choose names, and some shells expand what they are offered.
			if w := word(item); strings.HasPrefix(w, typed) && !strings.ContainsFunc(w, isSpecial) {
				words = append(words, w)
			}
		}
		slices.Sort(words)
		return slices.Compact(words), cobra.ShellCompDirectiveNoFileComp
	}
}

func isSpecial(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:", r)
}
