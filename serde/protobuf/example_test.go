package protobuf_test

import (
	"fmt"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weir/weir/serde/protobuf"
)

func ExampleBinary() {
	durations := protobuf.Binary[*durationpb.Duration]() // or any other generated message
	data, err := durations.Append(nil, &durationpb.Duration{Seconds: 90})
	if err != nil {
		panic(err)
	}
	d, err := durations.Decode(data)
	fmt.Println(d.AsDuration(), err)
	// Output: 1m30s <nil>
}
