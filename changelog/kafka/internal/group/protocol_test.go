package group

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/internal/driver"
)

// In a rolling upgrade two versions of weir share a group, so these bytes are never changed.
func TestWhatMembersSendEachOther(t *testing.T) {
	const (
		name    = "weir-1-cebadb437b7b22a6"
		claimed = "\x00\x00" + "\x00\x00\x00\x01\x00\x02in" + "\x00\x00\x00\x44" +
			`{"address":"a:1","running":["t/0"],"generation":7,"holds":{"t/0":9}}`
		shared = "\x00\x00" + "\x00\x00\x00\x01\x00\x02in\x00\x00\x00\x01\x00\x00\x00\x00" + "\x00\x00\x00\x29" +
			`{"active":["t/0"],"owners":{"t/0":"a:1"}}`
		standingBy = "\x00\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x2a" + `{"standby":["t/0"],"owners":{"t/0":"a:1"}}`
	)
	tasks := []driver.Task{{ID: "t/0", Inputs: []driver.Partition{{Topic: "in"}}, Stateful: true}}
	if got := protocolName(tasks); got != name {
		t.Errorf("the protocol is %s", got)
	}
	if got := encodeClaim(tasks, claim{"a:1", []string{"t/0"}, 7, map[string]int64{"t/0": 9}}); string(got) != claimed {
		t.Errorf("the claim is %q", got)
	}
	answers, err := lead(driver.Group{Tasks: tasks, Standbys: 1}, []kmsg.JoinGroupResponseMember{
		{MemberID: "old", ProtocolMetadata: []byte(claimed)}, {MemberID: "new", ProtocolMetadata: encodeClaim(tasks, claim{})},
	})
	got := map[string]string{}
	for _, a := range answers {
		got[a.MemberID] = string(a.MemberAssignment)
	}
	if err != nil || !reflect.DeepEqual(got, map[string]string{"old": shared, "new": standingBy}) {
		t.Errorf("the shares are %q, %v", got, err)
	}
	if s, err := decodeShare([]byte(shared)); err != nil || !reflect.DeepEqual(s, share{Active: []string{"t/0"}, Owners: map[string]string{"t/0": "a:1"}}) {
		t.Errorf("read %+v, %v", s, err)
	}
}
