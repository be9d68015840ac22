package kafka_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/internal/kafkatest"
)

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func open(t *testing.T, c *kafkatest.Cluster, options ...changelog.Option) *changelog.Log {
	t.Helper()
	log, err := kafka.Open(t.Context(), kafka.Config{Brokers: c.Brokers}, options...)
	ok(t, err)
	t.Cleanup(func() { _ = log.Close() }) // it repeats the errors that a test has provoked
	return log
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func says(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one that says %q", err, part)
		}
	}
}

func TestWrongConfigIsRefused(t *testing.T) {
	t.Parallel()
	brokers := kafkatest.Fake(t).Brokers
	for field, config := range map[string]kafka.Config{
		"Brokers":            {},
		"ReplicationFactor":  {Brokers: brokers, ReplicationFactor: -1},
		"SessionTimeout":     {Brokers: brokers, SessionTimeout: 10},
		"TransactionTimeout": {Brokers: brokers, TransactionTimeout: -time.Second},
		"options":            {Brokers: brokers, ClientOptions: []kgo.Opt{kgo.BrokerMaxReadBytes(1)}},
	} {
		_, err := kafka.Open(t.Context(), config)
		says(t, err, field)
	}
}

func TestUnreachableBrokerIsAnError(t *testing.T) {
	t.Parallel()
	for name, answer := range map[string]func(net.Conn){
		"it hangs up":    func(conn net.Conn) { conn.Close() },
		"it is no Kafka": func(conn net.Conn) { _, _ = conn.Write([]byte("HTTP/1.1 400 Bad Request\r\n\r\n")) },
		"it is silent":   func(net.Conn) {},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			ok(t, err)
			defer listener.Close()
			go func() {
				for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
					defer conn.Close()
					answer(conn)
				}
			}()
			_, err = kafka.Open(patient(t), kafka.Config{Brokers: []string{listener.Addr().String()}})
			says(t, err, "cannot reach Kafka at "+listener.Addr().String(), "check the address")
		})
	}
}

func TestClientOptionsCarrySASL(t *testing.T) {
	t.Parallel()
	c := kafkatest.Fake(t, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "app", "right-secret"))
	as := func(password string) (*changelog.Log, error) {
		auth := scram.Auth{User: "app", Pass: password}
		return kafka.Open(t.Context(), kafka.Config{Brokers: c.Brokers, ClientOptions: []kgo.Opt{kgo.SASL(auth.AsSha256Mechanism())}})
	}
	_, err := as("wrong-secret")
	if says(t, err, "SASL"); strings.Contains(err.Error(), "-secret") {
		t.Fatalf("%q shows the password", err)
	}
	log, err := as("right-secret")
	ok(t, err)
	defer log.Close()
	if cursors := fill(t.Context(), t, log, "events"); len(contents(t.Context(), t, log, "events", changelog.FromCursor(cursors[0]))[0]) != 6 {
		t.Fatal("records went missing")
	}
}
