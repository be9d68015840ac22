package avro_test

import (
	"fmt"

	"github.com/weir/weir/serde/avro"
)

const (
	userV1 = `{"type":"record","name":"User","fields":[{"name":"name","type":"string"}]}`
	userV2 = `{"type":"record","name":"User","fields":[{"name":"name","type":"string"},{"name":"plan","type":"string","default":"free"}]}`
)

type User struct {
	Name string `avro:"name"`
	Plan string `avro:"plan"`
}

func ExampleSingleObject() {
	old, _ := avro.SingleObject[User](userV1).Append(nil, User{Name: "Ada"})
	users := avro.SingleObject[User](userV2, userV1)
	fmt.Println(users.Decode(old))
	// Output: {Ada free} <nil>
}

func ExampleBinary() {
	data, err := avro.Binary[User]("").Append(nil, User{"Ada", "pro"})
	fmt.Printf("%q %v\n", data, err)
	// Output: "\x06Ada\x06pro" <nil>
}
