package avro_test

import (
	"testing"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde/avro"
)

func TestAnotherSchemaIsNeverMisread(t *testing.T) {
	v1, v2 := avro.Binary[User](userV1), avro.Binary[User](userV2)
	data, _ := v2.Append(nil, User{"Ada", "pro"})
	if u, err := v2.Decode(data); err != nil || u != (User{"Ada", "pro"}) {
		t.Error(u, err)
	}
	if _, err := v1.Decode(data); err == nil {
		t.Error("bytes were left over")
	}
	if schema.Compatible(schema.Of(v1), schema.Of(v2)) == nil {
		t.Error("a table would open under another schema")
	}
	data, _ = avro.SingleObject[User](userV2).Append(nil, User{})
	if _, err := avro.SingleObject[User](userV1).Decode(data); err == nil {
		t.Error("an unknown fingerprint was read")
	}
	if schema.Check(avro.Binary[User]("{")) == nil || schema.Check(avro.SingleObject[User](userV1, `"int"`)) == nil {
		t.Error("a schema that cannot be used was accepted")
	}
}
