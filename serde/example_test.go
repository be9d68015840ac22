package serde_test

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/weir/weir/serde"
)

func ExampleString() {
	data, _ := serde.String().Append(nil, "user_123")
	fmt.Printf("%s\n", data)
	// Output: user_123
}

func ExampleBytes() {
	value, _ := serde.Bytes().Decode([]byte{1, 2})
	fmt.Printf("%v\n", value)
	// Output: [1 2]
}

func ExampleInt64() {
	data, _ := serde.Int64().Append(nil, 258)
	fmt.Printf("% x\n", data)
	// Output: 00 00 00 00 00 00 01 02
}

func ExampleJSON() {
	type Event struct {
		Kind  string `json:"kind"`
		Cents int64  `json:"cents"`
	}
	data, _ := serde.JSON[Event]().Append(nil, Event{"paid", 1250})
	fmt.Printf("%s\n", data)
	// Output: {"kind":"paid","cents":1250}
}

func ExampleMsgPack() {
	type Before struct{ Status string }
	type After struct {
		Status string
		Logins int
	}
	data, _ := serde.MsgPack[Before]().Append(nil, Before{"Away"})
	profile, _ := serde.MsgPack[After]().Decode(data)
	fmt.Printf("%+v\n", profile)
	// Output: {Status:Away Logins:0}
}

func ExampleNullable() {
	keys := serde.Nullable(serde.String())
	null, _ := keys.Decode(nil)
	empty, _ := keys.Decode([]byte{})
	fmt.Printf("%v %q\n", null, *empty)
	// Output: <nil> ""
}

func ExampleOrdered() {
	type Line struct {
		Order  string
		Number int
	}
	keys := serde.Ordered[Line]()
	nine, _ := keys.Append(nil, Line{"order-457", 9})
	ten, _ := keys.Append(nil, Line{"order-457", 10})
	fmt.Println(bytes.Compare(nine, ten))
	// Output: -1
}

type (
	UserV1 struct{ Name string }
	User   struct{ First, Last string }
)

func split(old UserV1) (User, error) {
	first, last, _ := strings.Cut(old.Name, " ")
	return User{first, last}, nil
}

func join(u User) (UserV1, error) { return UserV1{u.First + " " + u.Last}, nil }

func ExampleVersioned() {
	stored, _ := serde.MsgPack[UserV1]().Append(nil, UserV1{"user 123"})

	users := serde.Versioned(serde.MsgPack[UserV1]()).
		Upgrade(serde.MsgPack[User](), split)

	user, _ := users.Decode(stored)
	fmt.Printf("%+v\n", user)
	// Output: {First:user Last:123}
}

func ExampleVersions_Stage() {
	users := serde.Versioned(serde.JSON[UserV1]()).
		Stage(serde.JSON[User](), split, join)

	data, _ := users.Append(nil, User{"user", "123"})
	fmt.Printf("%s\n", data)
	// Output: {"Name":"user 123"}
}
