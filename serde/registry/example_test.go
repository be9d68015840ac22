package registry_test

import (
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/weir/weir/serde"
	"github.com/weir/weir/serde/registry"
	"github.com/weir/weir/stream"
)

const (
	userV1 = `{"type":"record","name":"User","fields":[{"name":"name","type":"string"}]}`
	userV2 = `{"type":"record","name":"User","fields":[{"name":"name","type":"string"},{"name":"plan","type":"string","default":"free"}]}`
)

type User struct {
	Name string `avro:"name"`
	Plan string `avro:"plan"`
}

func ExampleAvro() {
	b := stream.NewBuilder("shop")
	client, err := sr.NewClient(sr.URLs("http://localhost:8081"))
	if err != nil {
		panic(err)
	}
	b.Table("users", serde.String(), registry.Avro[User](client, "users-value", userV2))
}
