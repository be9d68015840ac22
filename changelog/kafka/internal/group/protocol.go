package group

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/changelog/kafka/internal/cluster"
	"github.com/weir/weir/internal/driver"
)

// protocolType makes the group a consumer group to Kafka's tools, which then
// show its partitions and lag. What weir adds travels as JSON in the user data.
const protocolType = "consumer"

// protocolName differs with the list of tasks. The coordinator admits only
// members that share a name, so it turns away those with other tasks.
func protocolName(tasks []driver.Task) string {
	var lines []string
	for _, t := range tasks {
		var inputs []string
		for _, p := range t.Inputs {
			inputs = append(inputs, p.String())
		}
		slices.Sort(inputs)
		lines = append(lines, fmt.Sprintf("%q %q %t", t.ID, inputs, t.Stateful))
	}
	slices.Sort(lines)
	return fmt.Sprintf("weir-1-%.8x", sha256.Sum256(fmt.Append(nil, lines)))
}

// A share is what the leader tells a member.
type share struct {
	Active  []string          `json:"active,omitempty"`
	Standby []string          `json:"standby,omitempty"`
	Owners  map[string]string `json:"owners,omitempty"` // by task: an address
}

func inputsOf(tasks []driver.Task, keep func(id string) bool) map[string][]int32 {
	var inputs []driver.Partition
	for _, t := range tasks {
		if keep(t.ID) {
			inputs = append(inputs, t.Inputs...)
		}
	}
	return cluster.ByTopic(inputs)
}

func encodeClaim(tasks []driver.Task, c claim) []byte {
	metadata := kmsg.NewConsumerMemberMetadata()
	metadata.Topics = slices.Sorted(maps.Keys(inputsOf(tasks, func(string) bool { return true })))
	metadata.UserData, _ = json.Marshal(c) // strings and numbers cannot fail
	return metadata.AppendTo(nil)
}

// lead answers the members' claims with their shares.
func lead(g driver.Group, members []kmsg.JoinGroupResponseMember) ([]kmsg.SyncGroupRequestGroupAssignment, error) {
	claims := map[string]claim{}
	for _, member := range members {
		var metadata kmsg.ConsumerMemberMetadata
		var c claim
		err := metadata.ReadFrom(member.ProtocolMetadata)
		if err == nil {
			err = json.Unmarshal(metadata.UserData, &c)
		}
		if err != nil {
			return nil, fmt.Errorf("group %q: member %q is no weir app, so stop it: %w", g.Name, member.MemberID, err)
		}
		claims[member.MemberID] = c
	}
	if len(claims) == 0 {
		return nil, nil
	}
	assignments, owners := assign(g.Tasks, g.Standbys, claims), map[string]string{}
	for id, a := range assignments {
		for _, task := range a.Active {
			owners[task] = claims[id].Address
		}
	}
	var answers []kmsg.SyncGroupRequestGroupAssignment
	for id := range claims {
		a, answer := assignments[id], kmsg.NewConsumerMemberAssignment()
		for topic, indexes := range inputsOf(g.Tasks, func(task string) bool { return slices.Contains(a.Active, task) }) {
			answer.Topics = append(answer.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: indexes})
		}
		answer.UserData, _ = json.Marshal(share{a.Active, a.Standby, owners})
		answers = append(answers, kmsg.SyncGroupRequestGroupAssignment{MemberID: id, MemberAssignment: answer.AppendTo(nil)})
	}
	return answers, nil
}

func decodeShare(data []byte) (s share, err error) {
	var assignment kmsg.ConsumerMemberAssignment
	if err = assignment.ReadFrom(data); err == nil {
		err = json.Unmarshal(assignment.UserData, &s)
	}
	if err != nil {
		return s, fmt.Errorf("the leader's assignment is unreadable: %w", err)
	}
	return s, nil
}
