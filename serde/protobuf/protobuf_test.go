package protobuf_test

import (
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde/protobuf"
)

// A Duration is an Int64Value with one more field.
func TestAnOlderProgramKeepsNewFields(t *testing.T) {
	newer, older := protobuf.Binary[*durationpb.Duration](), protobuf.Binary[*wrapperspb.Int64Value]()
	data, _ := newer.Append(nil, &durationpb.Duration{Seconds: 1, Nanos: 2})
	old, err := older.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	old.Value++
	data, _ = older.Append(nil, old)
	if d, err := newer.Decode(data); err != nil || d.Seconds != 2 || d.Nanos != 2 {
		t.Error(d, err)
	}
	if _, err := newer.Decode(data[:1]); err == nil {
		t.Error("half a field was read")
	}
	if schema.Check(newer) != nil || schema.Check(protobuf.Binary[proto.Message]()) == nil {
		t.Error("Check is wrong about which types can be made")
	}
}
