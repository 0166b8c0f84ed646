// Package cafile reads the certificates that a TLS client is to trust.
package cafile

import (
	"crypto/x509"
	"fmt"
	"os"
)

// Load returns the certificates of a PEM file, which must hold at least one.
func Load(path string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read CA: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return roots, nil
}
