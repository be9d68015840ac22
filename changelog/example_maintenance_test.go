package changelog_test

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/changelog"
)

// statuses returns a log in which one user's status has changed twice.
func statuses(ctx context.Context) *changelog.Log {
	log, err := changelog.OpenMemory(changelog.ManualCompaction())
	if err != nil {
		panic(err)
	}
	if err := log.CreateTopic(ctx, "profiles", changelog.TopicConfig{Policy: changelog.Compact}); err != nil {
		panic(err)
	}
	for _, status := range []string{"Active", "Away", "Offline"} {
		if err := log.Append(ctx, changelog.Record{Topic: "profiles", Key: []byte("user_123"), Value: []byte(status)}); err != nil {
			panic(err)
		}
	}
	return log
}

func ExampleLog_Compact() {
	ctx := context.Background()
	log := statuses(ctx)
	defer log.Close()

	results, err := log.Compact(ctx, "profiles")
	if err != nil {
		panic(err)
	}
	fmt.Println(results[0].RecordsBefore, "records became", results[0].RecordsAfter)
	// Output: 3 records became 1
}

func ExampleLog_Explain() {
	ctx := context.Background()
	log := statuses(ctx)
	defer log.Close()
	if err := log.AlterTopic(ctx, "profiles", changelog.TopicConfig{Policy: changelog.Delete}); err != nil {
		panic(err)
	}

	decisions, err := log.Explain(ctx, "profiles")
	if err != nil {
		panic(err)
	}
	fmt.Println(decisions[0])
	// Output: profiles-0: wait: retention.ms and retention.bytes are unlimited, so nothing is removed for its age or for room; cleanup.policy is delete, so every record of a key is kept: set it to compact to keep only the last
}

func ExampleLog_Stats() {
	ctx := context.Background()
	log := statuses(ctx)
	defer log.Close()

	stats, err := log.Stats(ctx, "profiles")
	if err != nil {
		panic(err)
	}
	fmt.Println(stats[0].Records, "records, dirty ratio", stats[0].DirtyRatio)
	// Output: 3 records, dirty ratio 1
}

func ExampleLog_Erase() {
	ctx := context.Background()
	log := statuses(ctx)
	defer log.Close()

	if err := log.Erase(ctx, "profiles", []byte("user_123")); err != nil {
		panic(err)
	}
	for record, err := range log.Read(ctx, "profiles") {
		fmt.Println(record.Offset, string(record.Key), record.Tombstone, err)
	}
	// Output: 3 user_123 true <nil>
}

func ExampleLog_Verify() {
	ctx := context.Background()
	log := statuses(ctx)
	defer log.Close()

	damage, err := log.Verify(ctx, "profiles")
	fmt.Println(damage, err)
	// Output: [] <nil>
}

func ExampleLog_Salvage() {
	ctx := context.Background()
	log := statuses(ctx)
	defer log.Close()

	lost, err := log.Salvage(ctx, "profiles")
	if err != nil {
		panic(err)
	}
	for _, damage := range lost {
		fmt.Println(damage.File, "lost offsets", damage.From, "to", damage.To-1)
	}
	fmt.Println(len(lost), "stretches were dropped")
	// Output: 0 stretches were dropped
}

func ExampleCompactionWorkers() {
	log, err := changelog.OpenMemory(
		changelog.CompactionWorkers(2),
		changelog.CompactionMemory(64<<20),
		changelog.CompactionRate(50<<20),
		changelog.TombstoneHold(6*time.Hour),
	)
	if err != nil {
		panic(err)
	}
	fmt.Println(log.Close())
	// Output: <nil>
}
