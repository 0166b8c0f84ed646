package config

import (
	"crypto/tls"
	"fmt"
	"strings"

	"counterd/base/cafile"
)

// TLS names the PEM files of a TLS client. All are optional.
type TLS struct {
	CA, Cert, Key string
	ServerName    string
}

func readTLS(n node) *TLS {
	t := &TLS{}
	if n.isScalar() {
		if !n.boolean() {
			return nil
		}
		return t
	}
	n.object(
		field{"ca", into(&t.CA, node.filePath)},
		field{"cert", into(&t.Cert, node.filePath)},
		field{"key", into(&t.Key, node.filePath)},
		field{"serverName", into(&t.ServerName, node.text)},
	)
	if (t.Cert == "") != (t.Key == "") {
		n.failf("cert and key go together")
	}
	if strings.Contains(t.CA+t.Cert+t.Key, "-----BEGIN") {
		n.failf("ca, cert and key are the paths of PEM files, not their content")
	}
	return t
}

// Load reads the files. A nil TLS gives nil.
func (t *TLS) Load() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	loaded := &tls.Config{ServerName: t.ServerName}
	if t.CA != "" {
		var err error
		if loaded.RootCAs, err = cafile.Load(t.CA); err != nil {
			return nil, err
		}
	}
	if t.Cert != "" {
		pair, err := tls.LoadX509KeyPair(t.Cert, t.Key)
		if err != nil {
			return nil, fmt.Errorf("read %s and its key: %w", t.Cert, err)
		}
		loaded.Certificates = []tls.Certificate{pair}
	}
	return loaded, nil
}
