package mongodb

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/belfry-alerts/belfry/checks/internal/probe"
	"github.com/belfry-alerts/belfry/plugins"
)

// member is one server of a replica set, as replSetGetStatus lists it.
type member struct {
	ID      int       `bson:"_id"`
	Name    string    `bson:"name"`
	State   string    `bson:"stateStr"`
	Applied time.Time `bson:"optimeDate"`
	// delay is how far behind the set's configuration keeps it.
	delay time.Duration
}

func readMembers(ctx context.Context, client *mongo.Client) ([]member, error) {
	var status struct{ Members []member }
	if err := ask(ctx, client, "replSetGetStatus", &status); err != nil {
		return nil, err
	}
	var reply struct {
		Config struct {
			Members []struct {
				ID    int `bson:"_id"`
				Delay int `bson:"secondaryDelaySecs"`
			}
		}
	}
	if err := ask(ctx, client, "replSetGetConfig", &reply); err != nil {
		return nil, err
	}
	delays := map[int]time.Duration{}
	for _, configured := range reply.Config.Members {
		delays[configured.ID] = time.Duration(configured.Delay) * time.Second
	}
	for i, m := range status.Members {
		status.Members[i].delay = delays[m.ID]
	}
	return status.Members, nil
}

func (c *check) judge(members []member, result *plugins.Result) {
	primary := slices.IndexFunc(members, func(m member) bool { return m.State == "PRIMARY" })
	if primary < 0 { // it has stepped down since the last question
		result.Findings = probe.Unknown(noPrimary, replicaDown, lagging)
		return
	}
	var down, behind []string
	for _, m := range members {
		result.Output += fmt.Sprintf("\n%s is %s", m.Name, m.State)
		switch m.State {
		case "PRIMARY", "ARBITER":
		case "SECONDARY":
			lag := max(0, members[primary].Applied.Sub(m.Applied)-m.delay)
			result.Measurements = append(result.Measurements,
				plugins.Measurement{Name: "replication_lag_seconds", Labels: map[string]string{"member": m.Name}, Value: lag.Seconds()})
			if lag > c.maxLag {
				behind = append(behind, fmt.Sprintf("%s is %s behind the primary", m.Name, lag))
			}
		default:
			down = append(down, m.Name+" is "+m.State)
		}
	}
	if len(down) > 0 {
		result.Findings = append(result.Findings, plugins.Finding{Name: replicaDown, Summary: c.target + ": " + strings.Join(down, ", ")})
	}
	if len(behind) > 0 {
		summary := fmt.Sprintf("%s: %s, over the limit of %s", c.target, strings.Join(behind, ", "), c.maxLag)
		result.Findings = append(result.Findings, plugins.Finding{Name: lagging, Summary: summary})
	} else if len(down) > 0 { // a member that lagged and then died has not caught up
		result.Findings = append(result.Findings, probe.Unknown(lagging)...)
	}
}
