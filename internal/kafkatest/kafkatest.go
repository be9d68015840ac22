// Package kafkatest gives a test a Kafka cluster: the one that
// WEIR_KAFKA_BROKERS names, as scripts/kafka sets it, or else kfake in the
// test's own process.
//
// A real cluster is shared by all tests, so each names its topics, apps and
// tables through [Cluster.Name].
package kafkatest

import (
	"bytes"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A Cluster is one test's view of a cluster.
type Cluster struct {
	Brokers []string
	Prefix  string         // unique to this Cluster; lower-case letters and digits, then a hyphen
	Fake    *kfake.Cluster // nil if the cluster is real
}

// New returns the real cluster if there is one, and else a fake.
func New(t testing.TB) *Cluster {
	t.Helper()
	if brokers := os.Getenv("WEIR_KAFKA_BROKERS"); brokers != "" {
		return &Cluster{Brokers: strings.Split(brokers, ","), Prefix: newPrefix()}
	}
	return Fake(t)
}

// Fake starts a kfake cluster of three brokers, for the length of the test.
func Fake(t testing.TB, options ...kfake.Opt) *Cluster {
	t.Helper()
	fake, err := kfake.NewCluster(append([]kfake.Opt{kfake.GroupMinSessionTimeout(time.Second)}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(fake.Close)
	return &Cluster{Brokers: fake.ListenAddrs(), Prefix: newPrefix(), Fake: fake}
}

// Real returns the real cluster. If there is none it skips the test or, with
// WEIR_REQUIRE_SERVERS=1, fails it.
func Real(t testing.TB) *Cluster {
	t.Helper()
	if os.Getenv("WEIR_KAFKA_BROKERS") == "" {
		const message = "this test needs Apache Kafka: run it under scripts/kafka with"
		if os.Getenv("WEIR_REQUIRE_SERVERS") == "1" {
			t.Fatal(message)
		}
		t.Skip(message)
	}
	return New(t)
}

func newPrefix() string { return "t" + strings.ToLower(rand.Text()[:9]) + "-" }

// Name returns a name that no other test uses.
func (c *Cluster) Name(name string) string { return c.Prefix + name }

// Client returns a franz-go client, for the length of the test.
func (c *Cluster) Client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(c.Brokers...), kgo.MetadataMinAge(100 * time.Millisecond)}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// Script runs scripts/kafka with some input, and returns its output. It is for
// tests that have called [Real].
func Script(t testing.TB, input string, args ...string) string {
	t.Helper()
	var problems bytes.Buffer
	command := exec.CommandContext(t.Context(), filepath.Join(moduleRoot(t), "scripts", "kafka"), args...)
	command.Stdin, command.Stderr = strings.NewReader(input), &problems
	output, err := command.Output()
	if err != nil {
		t.Fatalf("scripts/kafka %q: %v\n%s%s", args, err, output, &problems)
	}
	return string(output)
}

func moduleRoot(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("the test does not run within the module", err)
	return ""
}
