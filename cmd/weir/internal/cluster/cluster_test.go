package cluster

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "client.properties")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAClientCertificateWrittenInline(t *testing.T) {
	server := httptest.NewTLSServer(nil) // only a source of a certificate and its key
	server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	inline := func(kind string, der []byte) string {
		return strings.ReplaceAll(strings.TrimSpace(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))), "\n", " \\\n  ")
	}
	cert := inline("CERTIFICATE", server.Certificate().Raw)
	s, err := readProperties(file(t, "security.protocol=SSL\nssl.truststore.certificates="+cert+
		"\nssl.keystore.certificate.chain="+cert+"\nssl.keystore.key="+inline("PRIVATE KEY", key)))
	if err != nil {
		t.Fatal(err)
	}
	if config, err := s.tlsConfig(); err != nil || !s.tls || config.RootCAs == nil || len(config.Certificates) != 1 {
		t.Errorf("the certificates were not loaded: %v", err)
	}
}

func TestMistakesAreNamedAndSecretsAreNot(t *testing.T) {
	for want, args := range map[string][]string{
		"both a user and a password": {"--sasl-password=hunter2"},
		"must be PLAIN":              {"--sasl-user=u", "--sasl-password=hunter2", "--sasl-mechanism=GSSAPI"},
		"path of a file":             {"--tls-key=-----BEGIN PRIVATE KEY----- hunter2"},
		"no PEM certificate":         {"--tls-ca", file(t, "hunter2")},
		"unencrypted key":            {"--tls-cert", file(t, "hunter2")},
		"not a properties file":      {"--client-properties", file(t, `sasl.password=\uhunter2`)},
	} {
		var f Flags
		set := pflag.NewFlagSet("", pflag.ContinueOnError)
		f.Add(set, "")
		if err := set.Parse(args); err != nil {
			t.Fatal(err)
		}
		_, err := f.Config()
		if said := fmt.Sprint(err); !strings.Contains(said, want) || strings.Contains(said, "hunter2") {
			t.Errorf("got %q, want %q", said, want)
		}
	}
}
