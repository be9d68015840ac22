package main

import (
	"crypto/tls"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/kfake"
)

// start-kafka [secure] starts a cluster at $BROKERS. A secure one needs TLS,
// with the authority in ca.pem, and SASL.
func startKafka(ts *testscript.TestScript, _ bool, args []string) {
	options := []kfake.Opt{kfake.NumBrokers(1)}
	if slices.Contains(args, "secure") {
		// This server is only a source of a certificate for 127.0.0.1.
		server := httptest.NewTLSServer(nil)
		server.Close()
		ts.Check(os.WriteFile(ts.MkAbs("ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
		options = append(options, kfake.TLS(&tls.Config{Certificates: server.TLS.Certificates}), kfake.EnableSASL(),
			kfake.Superuser("PLAIN", "plain-user", "plain-secret"), kfake.Superuser("SCRAM-SHA-512", "scram-user", `scram"secret`))
	}
	cluster, err := kfake.NewCluster(options...)
	ts.Check(err)
	ts.Defer(cluster.Close)
	ts.Setenv("BROKERS", strings.Join(cluster.ListenAddrs(), ","))
}
