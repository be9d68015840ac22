package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/magiconair/properties"
)

// jaasOption matches an option in a JAAS line, whose value is in either kind of quotes or bare.
var jaasOption = regexp.MustCompile(`(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))`)

var unescapeJAAS = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\'`, `'`)

// readProperties reads the security settings of a Java client, and the names
// that librdkafka has for the same things.
func readProperties(path string) (s security, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return s, err
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	loaded, err := loader.LoadBytes([]byte(strings.TrimPrefix(string(text), "\ufeff")))
	if err != nil {
		return s, errors.New(`it is not a properties file: a backslash is written \\`) // The cause may quote a secret.
	}
	p := loaded.Map()
	get := func(name string) string { return strings.TrimSpace(p[name]) }

	switch protocol := strings.ToUpper(get("security.protocol")); protocol {
	case "", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL":
		s.tls, s.sasl = strings.HasSuffix(protocol, "SSL"), strings.HasPrefix(protocol, "SASL")
	default:
		return s, errors.New("security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
	}
	if s.sasl {
		s.mechanism, s.user, s.password = cmp.Or(get("sasl.mechanism"), get("sasl.mechanisms")), get("sasl.username"), get("sasl.password")
		for _, option := range jaasOption.FindAllStringSubmatch(get("sasl.jaas.config"), -1) {
			switch value := unescapeJAAS.Replace(option[2] + option[3] + option[4]); option[1] {
			case "username":
				s.user = value
			case "password":
				s.password = value
			}
		}
	}
	for _, source := range []struct {
		pem    *[]byte
		inline string
		files  []string
	}{
		{&s.ca, "ssl.truststore.certificates", []string{"ssl.truststore.location", "ssl.ca.location"}},
		{&s.cert, "ssl.keystore.certificate.chain", []string{"ssl.keystore.location", "ssl.certificate.location"}},
		{&s.key, "ssl.keystore.key", []string{"ssl.key.location"}},
	} {
		if get(source.inline) != "" {
			*source.pem = unfold(get(source.inline))
		}
		for _, name := range source.files {
			if get(name) != "" {
				if *source.pem, err = os.ReadFile(get(name)); err != nil {
					return s, fmt.Errorf("%s: %w", name, err)
				}
			}
		}
	}
	return s, nil
}

var pemBoundary = regexp.MustCompile(`\s*(-----(?:BEGIN|END) [A-Z0-9 ]+-----)\s*`)

// unfold gives back the line breaks that PEM loses when it is continued over a property's lines.
func unfold(pem string) []byte { return []byte(pemBoundary.ReplaceAllString(pem, "\n$1\n")) }
