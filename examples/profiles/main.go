// Profiles keeps a cache of user profiles, whose disk follows its live rows.
//
// It updates a thousand profiles many times, deletes some and erases one. Then
// it compacts the changelog, throws the local state away, and restores it.
//
//	go run ./examples/profiles
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

// A Profile is what is known of one user.
type Profile struct {
	Status string
	Visits int
}

const users, rounds = 1000, 100

func main() {
	dir, err := os.MkdirTemp("", "weir-profiles-")
	if err == nil {
		err = errors.Join(run(context.Background(), dir, os.Stdout), os.RemoveAll(dir))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "profiles:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dir string, out io.Writer) error {
	err := withProfiles(ctx, dir, func(log *changelog.Log, profiles *table.Table[string, Profile]) error {
		if err := write(ctx, profiles); err != nil {
			return err
		}
		fmt.Fprintf(out, "wrote %d updates to %d profiles, and deleted every tenth\n", users*rounds, users)

		// A delete leaves old values for the compactor. An erasure leaves none in any file.
		if err := profiles.Erase(ctx, user(1)); err != nil {
			return err
		}
		fmt.Fprintln(out, "erased", user(1))

		// Compaction also runs in the background, when it is worth it.
		_, err := log.Compact(ctx, "profiles")
		return err
	})
	if err != nil {
		return err
	}

	// The changelog is the truth, so the local state can go at any time.
	if err := os.RemoveAll(filepath.Join(dir, "state")); err != nil {
		return err
	}
	return withProfiles(ctx, dir, func(_ *changelog.Log, profiles *table.Table[string, Profile]) error {
		return show(ctx, profiles.View, out)
	})
}

func withProfiles(ctx context.Context, dir string, use func(*changelog.Log, *table.Table[string, Profile]) error) error {
	log, err := changelog.Open(dir)
	if err != nil {
		return err
	}
	profiles, err := table.Open(ctx, log, "profiles", serde.String(), serde.MsgPack[Profile]())
	if err == nil {
		err = use(log, profiles)
	}
	return errors.Join(err, log.Close()) // which closes the table
}

func user(n int) string { return fmt.Sprintf("user_%03d", n) }

func write(ctx context.Context, profiles *table.Table[string, Profile]) error {
	statuses := []string{"Online", "Away", "Offline"}
	for round := 1; round <= rounds; round++ {
		err := profiles.Batch(ctx, func(b *table.Batch[string, Profile]) (err error) {
			for n := 0; n < users && err == nil; n++ {
				err = b.Put(user(n), Profile{Status: statuses[(n+round)%len(statuses)], Visits: round})
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	for n := 0; n < users; n += 10 {
		if err := profiles.Delete(ctx, user(n)); err != nil {
			return err
		}
	}
	return nil
}

func show(ctx context.Context, profiles *table.View[string, Profile], out io.Writer) error {
	live := 0
	for _, err := range profiles.All(ctx) {
		if err != nil {
			return err
		}
		live++
	}
	fmt.Fprintf(out, "restored %d profiles from the compacted changelog\n", live)
	for row, err := range profiles.Range(ctx, user(0), user(4)) {
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s is %s, after %d visits\n", row.Key, row.Value.Status, row.Value.Visits)
	}
	return nil
}
