package webhook

import (
	"fmt"
	"strings"

	"gitsnap/internal/listener"
)

// LoadSecrets reads the secret file again. Each line is a secret, so that an old and a new one can
// overlap. After an error no secret is valid, since removing the file may be meant to revoke them.
func (h *Handler) LoadSecrets() (err error) {
	var secrets []string
	defer func() { h.secrets.Store(&secrets) }()
	if h.SecretFile == "" {
		if h.Secret != "" {
			secrets = []string{h.Secret}
		}
		return nil
	}
	content, err := listener.ReadFile("gitsnap_webhook_secret_file", h.SecretFile)
	if err != nil {
		return err
	}
	for line := range strings.Lines(strings.TrimPrefix(string(content), "\ufeff")) {
		if secret := strings.TrimSpace(line); secret != "" {
			secrets = append(secrets, secret)
		}
	}
	if len(secrets) == 0 {
		return fmt.Errorf("gitsnap_webhook_secret_file %s is empty. Write a secret to it, as with openssl rand -hex 32", h.SecretFile)
	}
	return nil
}
