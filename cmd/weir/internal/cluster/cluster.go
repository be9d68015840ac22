// Package cluster works out how to connect to Kafka, from flags, the
// environment and a client.properties file, in that order of precedence.
//
// No error or help text shows a password or a key.
package cluster

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weir/weir/changelog/kafka"
)

// Flags say how to reach a cluster.
type Flags struct {
	Brokers string

	prefix string
	set    *pflag.FlagSet
}

// Add defines the flags, with a prefix on each name.
func (f *Flags) Add(set *pflag.FlagSet, prefix string) {
	f.prefix, f.set = prefix, set
	set.StringVar(&f.Brokers, prefix+"brokers", "", "a Kafka cluster, as `HOST:PORT,...`")
	set.String(prefix+"client-properties", "", "a Kafka client.properties `FILE` with TLS and SASL settings")
	set.Bool(prefix+"tls", false, "connect with TLS")
	set.String(prefix+"tls-ca", "", "a PEM `FILE` of authorities to trust in place of the system's")
	set.String(prefix+"tls-cert", "", "a PEM `FILE` with the client's certificate")
	set.String(prefix+"tls-key", "", "a PEM `FILE` with the client's private key")
	set.String(prefix+"sasl-mechanism", "", "the `NAME`: PLAIN (the default), SCRAM-SHA-256 or SCRAM-SHA-512")
	set.String(prefix+"sasl-user", "", "the SASL user's `NAME`")
	set.String(prefix+"sasl-password", "", "the `PASSWORD`; other users can see a flag, so prefer $"+Variable(prefix+"sasl-password"))
}

// Variable returns the environment variable that stands in for a flag.
func Variable(flag string) string {
	return "WEIR_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func (f *Flags) get(name string) string {
	if flag := f.set.Lookup(f.prefix + name); flag.Changed {
		return flag.Value.String()
	}
	return os.Getenv(Variable(f.prefix + name))
}

// security is the settings of TLS and SASL, wherever they came from.
type security struct {
	tls, sasl                 bool
	ca, cert, key             []byte // PEM
	mechanism, user, password string
}

// Config gathers the settings, and reads the files that they name.
func (f *Flags) Config() (c kafka.Config, err error) {
	var s security
	if path := f.get("client-properties"); path != "" {
		if s, err = readProperties(path); err != nil {
			return c, fmt.Errorf("%s: %w", path, err)
		}
	}
	for name, pem := range map[string]*[]byte{"tls-ca": &s.ca, "tls-cert": &s.cert, "tls-key": &s.key} {
		if path := f.get(name); path != "" {
			if s.tls = true; strings.Contains(path, "-----BEGIN") {
				return c, fmt.Errorf("--%s%s takes the path of a file, not its content", f.prefix, name)
			}
			if *pem, err = os.ReadFile(path); err != nil {
				return c, fmt.Errorf("--%s%s: %w", f.prefix, name, err)
			}
		}
	}
	if text := f.get("tls"); text != "" {
		if s.tls, err = strconv.ParseBool(text); err != nil {
			return c, fmt.Errorf("%s is true or false", Variable(f.prefix+"tls"))
		}
	}
	s.mechanism, s.user, s.password = cmp.Or(f.get("sasl-mechanism"), s.mechanism), cmp.Or(f.get("sasl-user"), s.user), cmp.Or(f.get("sasl-password"), s.password)

	if strings.Contains(f.Brokers, "@") {
		return c, fmt.Errorf("--%sbrokers takes HOST:PORT alone: give credentials with --%[1]ssasl-user and $%s", f.prefix, Variable(f.prefix+"sasl-password"))
	}
	c.Brokers = strings.FieldsFunc(f.Brokers, func(r rune) bool { return r == ',' || r == ' ' })
	if s.tls {
		config, err := s.tlsConfig()
		if err != nil {
			return c, err
		}
		c.ClientOptions = append(c.ClientOptions, kgo.DialTLSConfig(config))
	}
	if s.sasl || s.mechanism+s.user+s.password != "" {
		mechanism, err := s.saslMechanism()
		if err != nil {
			return c, err
		}
		c.ClientOptions = append(c.ClientOptions, kgo.SASL(mechanism))
	}
	return c, nil
}

func (s security) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.ca != nil {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(s.ca) {
			return nil, errors.New("the TLS authorities hold no PEM certificate: export a Java truststore with 'keytool -list -rfc'")
		}
	}
	if s.cert != nil || s.key != nil {
		// One file may hold both.
		both := []byte(string(s.cert) + "\n" + string(s.key))
		pair, err := tls.X509KeyPair(both, both)
		if err != nil {
			return nil, fmt.Errorf("the TLS client needs a certificate and its unencrypted key, in PEM: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (s security) saslMechanism() (sasl.Mechanism, error) {
	if s.user == "" || s.password == "" {
		return nil, errors.New("SASL needs both a user and a password")
	}
	switch strings.ToUpper(s.mechanism) {
	case "", "PLAIN":
		return plain.Auth{User: s.user, Pass: s.password}.AsMechanism(), nil
	case "SCRAM-SHA-256":
		return scram.Auth{User: s.user, Pass: s.password}.AsSha256Mechanism(), nil
	case "SCRAM-SHA-512":
		return scram.Auth{User: s.user, Pass: s.password}.AsSha512Mechanism(), nil
	}
	return nil, errors.New("the SASL mechanism must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
}
