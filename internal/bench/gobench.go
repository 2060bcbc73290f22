package bench

import (
	"fmt"
	"regexp"
	"strconv"
)

// reading takes a measure from a Go benchmark's metric, multiplied by factor.
type reading struct {
	measure
	metric string
	factor float64
}

// goBenchmarkRows time libraries, which have no program to start. The scale does not apply.
func goBenchmarkRows() []row {
	const consumer = "messaging/mongoconsumer"
	perMessage := reading{timeEach, "ns/op", 1e-3}
	return []row{
		{name: "partitions", title: "One round of a check on 5,000 partitions, against kfake",
			work:  goBenchmark("messaging/kafka", "RoundOf5000Partitions", "5x", reading{round, "ns/op", 1e-6}),
			goals: []goal{atMost(round, 1000)}},
		{name: "consumer", title: "The MongoDB consumer, draining 100 keys",
			work: goBenchmark(consumer, "Throughput/100_keys", "5000x", perMessage), goals: []goal{show(timeEach)}},
		{name: "consumer-batch", title: "The MongoDB consumer, draining in batches",
			work: goBenchmark(consumer, "Throughput/batched", "5000x", perMessage), goals: []goal{show(timeEach)}},
		{name: "consumer-delay", title: "The MongoDB consumer, from insert to handler",
			work:  goBenchmark(consumer, "Delay", "300x", reading{delayP50, "p50-ms", 1}, reading{delayP99, "p99-ms", 1}),
			goals: []goal{show(delayP50), show(delayP99)}},
	}
}

func goBenchmark(pkg, name, iterations string, readings ...reading) work {
	return work{drive: func(t *trial) {
		text, err := output(t.ctx, "go", "test", "-v", "-run=^$", "-bench=^Benchmark"+name+"$", "-benchtime="+iterations, module+"/"+pkg)
		t.check(err)
		for _, r := range readings {
			found := regexp.MustCompile(`([\d.]+) ` + r.metric).FindStringSubmatch(text)
			if found == nil {
				t.fail(fmt.Errorf("the benchmark gave no %s:\n%s", r.metric, tail([]byte(text))))
				return
			}
			value, err := strconv.ParseFloat(found[1], 64)
			t.check(err)
			t.figures[r.measure] = value * r.factor
		}
	}}
}
