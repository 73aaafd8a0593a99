package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"time"
)

// ReadCertificates returns the authorities in a PEM file. With no path it
// returns nil, which stands for the system's.
func ReadCertificates(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	data, err := readPEM(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, nil
}

// readPEM refuses a device or a pipe, which would hold up every later change.
func readPEM(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxFileSize) {
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB", path, maxFileSize>>20)
	}
	return os.ReadFile(path)
}

func readKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	certificate, certErr := readPEM(certFile)
	key, keyErr := readPEM(keyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}

// TLS reads the listener's certificates. It returns nil for plain HTTP.
func (l Listen) TLS() (*tls.Config, error) {
	if l.Address == "" || l.CertFile == "" {
		return nil, nil
	}
	pair, err := readKeyPair(l.CertFile, l.KeyFile)
	if err != nil {
		return nil, faultf(at("listen", "cert_file"), "%w", err)
	}
	settings := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if settings.ClientCAs, err = ReadCertificates(l.ClientCAFile); err != nil {
		return nil, faultf(at("listen", "client_ca_file"), "%w", err)
	}
	if settings.ClientCAs != nil {
		settings.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return settings, nil
}

// ClientCA reads the authority that renews clients' certificates.
func (l Listen) ClientCA() (tls.Certificate, error) {
	pair, err := readKeyPair(l.ClientCAFile, l.ClientCAKeyFile)
	if err != nil {
		return pair, faultf(at("listen", "client_ca_key_file"), "%w", err)
	}
	return pair, nil
}

// ClientCertLifetime is how long a renewed certificate lasts.
func (l Listen) ClientCertLifetime() time.Duration {
	return time.Duration(cmp.Or(l.ClientCertDays, 30)) * 24 * time.Hour
}

// Unusable lists each listener or provider that is well formed and cannot work.
// A change that brings one about is refused. A file that holds one still loads,
// so that a lost certificate does not lock local users out, and that part
// refuses everybody.
func (s *Settings) Unusable(key *Key) []error {
	var faults []error
	note := func(err error) {
		if err != nil {
			faults = append(faults, err)
		}
	}
	note(s.CheckListener())
	_, err := s.Listen.TLS()
	note(err)
	if s.Listen.Address != "" && s.Listen.ClientCAKeyFile != "" {
		_, err := s.Listen.ClientCA()
		note(err)
	}
	for alias, p := range inOrder(s.OIDC) {
		if _, err := key.Open(p.ClientSecret, p.Issuer); err != nil {
			note(faultf(at("oidc", alias, "client_secret"), "%w", err))
		}
		if _, err := ReadCertificates(p.CAFile); err != nil {
			note(faultf(at("oidc", alias, "ca_file"), "%w", err))
		}
	}
	return faults
}
