package bench

import (
	"bytes"
	"fmt"
	"net/url"
	"regexp"
)

// question is what someone asks about alerts. At most one field is set.
type question struct{ match, search, why string }

// door is a way to put a question to Belfry.
type door func(*trial, question) []byte

const pageSize = "100"

func byHTTP(path string) door {
	return func(t *trial, q question) []byte {
		if q.why != "" {
			return t.get(t.nodes[0].url(path + "/" + q.why))
		}
		query := url.Values{"match": {q.match}, "search": {q.search}, "limit": {pageSize}}
		return t.get(t.nodes[0].url(path + "?" + query.Encode()))
	}
}

func byCLI(t *trial, q question) []byte {
	args := []string{"alerts"}
	switch {
	case q.why != "":
		args = []string{"why", q.why}
	case q.match != "":
		args = append(args, q.match)
	case q.search != "":
		args = append(args, q.search)
	}
	return t.runBelfry(append(args, "--url", t.nodes[0].url(""))...)
}

var idField = regexp.MustCompile(`"id":\s*"([^"]+)"`)

// browse fills a replica with alerts, and times questions about one of them. Each
// figure is the slowest of three, so that no cache hides the first.
func browse(ask door) func(*trial) {
	return func(t *trial) {
		t.broadcast(t.newAlerts(batchSize)...)
		reply := t.post(t.nodes[0].url("/v1/alerts"), t.nativeAlert(t.size, "A needle in the haystack"))
		id := idField.FindSubmatch(reply)
		if id == nil {
			t.fail(fmt.Errorf("no id in the reply %.300s", reply))
			return
		}
		if t.settle(); len(t.tally()) < t.size {
			t.fail(fmt.Errorf("%g alerts were lost", t.figures[lost]))
		}
		stop := t.meter()
		defer stop(0)
		for _, c := range []struct {
			measure
			question
			answer string
		}{
			{listing, question{}, "Storm"},
			{filtering, question{match: fmt.Sprintf(`instance=~"host-%d:.*"`, t.size)}, "haystack"},
			{searching, question{search: "needle"}, "haystack"},
			{explaining, question{why: string(id[1])}, hookName},
		} {
			for range 3 {
				start := now()
				reply := ask(t, c.question)
				t.figures[c.measure] = max(t.figures[c.measure], milliseconds(now()-start))
				if !bytes.Contains(reply, []byte(c.answer)) {
					t.fail(fmt.Errorf("%s: expected %q in %.300s", c.name, c.answer, reply))
				}
			}
		}
	}
}
