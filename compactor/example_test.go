package compactor_test

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/compactor"
)

// A cursor that has not passed a tombstone keeps it past its retention.
func ExampleHold() {
	ctx := context.Background()
	log, err := changelog.OpenMemory(changelog.ManualCompaction(), changelog.TombstoneHold(time.Hour))
	if err != nil {
		panic(err)
	}
	defer log.Close()
	config := changelog.TopicConfig{Policy: changelog.Compact, Settings: map[string]string{"delete.retention.ms": "0"}}
	if err := log.CreateTopic(ctx, "users", config); err != nil {
		panic(err)
	}
	records := []changelog.Record{
		{Topic: "users", Key: []byte("ann"), Value: []byte("active")},
		{Topic: "users", Key: []byte("ann"), Tombstone: true},
	}
	if err := log.Append(ctx, records...); err != nil {
		panic(err)
	}
	if err := log.Commit(ctx, nil, changelog.Cursor{Name: "billing", Topic: "users", Offset: 1}); err != nil {
		panic(err)
	}
	if _, err := log.Compact(ctx, "users"); err != nil {
		panic(err)
	}

	stats, err := log.Stats(ctx, "users")
	if err != nil {
		panic(err)
	}
	fmt.Printf("%+v\n", stats[0].Holds)
	// Output: [{Name:billing Offset:1 Tombstones:1}]
}

func ExampleDamage() {
	fmt.Println(compactor.Damage{File: "users-0/00000000000000000000.log", Position: 73, Bytes: 90, From: 1, To: 3, Cause: "wrong checksum"})
	// Output: users-0/00000000000000000000.log: 90 bytes at byte 73: wrong checksum; offsets 1 to 2 are lost
}
