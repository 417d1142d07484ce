package config_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/internal/config"
	"gitsnap/internal/gittest"
)

func TestListenAddressesAsPeopleWriteThem(t *testing.T) {
	for written, address := range map[string]string{
		"9419": ":9419", "'9419'": ":9419", ":9419": ":9419", "'*:9419'": ":9419", "' localhost:9419 '": "localhost:9419",
		"'[::1]:9419'": "[::1]:9419", "10.0.0.1:9419": "10.0.0.1:9419", "false": "", "''": "", "null": "",
	} {
		parsed := config.Parse(gittest.Options(t, "gitsnap_metrics_listen: %s", written))
		assert.Equal(t, config.Listener{Name: "metrics", Address: address}, parsed.Metrics, written)
	}
}

func TestAFaultOfAListenerIsItsAlone(t *testing.T) {
	const listen = "gitsnap_webhook_listen: 9420\n"
	for options, fault := range map[string]string{
		"gitsnap_webhook_listen: true":                 "must be an address and a port",
		"gitsnap_webhook_listen: 0":                    "must be an address and a port",
		"gitsnap_webhook_listen: 70000":                "must be an address and a port",
		"gitsnap_webhook_listen: 10.0.0.1":             "must be an address and a port",
		"gitsnap_webhook_listen: http://host:80/hooks": "with no scheme or path",
		"gitsnap_webhook_listen: [1, 2]":               "must be text",
		listen:                                         "needs a secret",
		listen + "gitsnap_webhook_secret: ' '":         "needs a secret",
		listen + "gitsnap_webhook_secret: sdb://a/b":   "Salt did not resolve",
		listen + "gitsnap_webhook_secret_file: secret": "absolute path",
		listen + "gitsnap_webhook_secret: hunter2\ngitsnap_webhook_secret_file: /a": "Remove one",
		listen + "gitsnap_webhook_secret: hunter2\ngitsnap_webhook_tls_key: /a":     "gitsnap_webhook_tls_cert is not",
		listen + "gitsnap_webhook_secret: hunter2\ngitsnap_webhook_rate: 1/s":       "fetches a minute",
	} {
		parsed := config.Parse(gittest.Options(t, "gitfs_remotes: [/srv/a.git]\ngitsnap_metrics_listen: 9419\n%s", options))
		if assert.ErrorContains(t, parsed.Webhook.Err, fault, options) {
			assert.NotContains(t, parsed.Webhook.Err.Error(), "hunter2")
		}
		assert.NoError(t, parsed.FileserverErr)
		assert.NoError(t, parsed.Metrics.Err)
	}
}

func TestASecretWithoutAnAddressIsAWarning(t *testing.T) {
	parsed := config.Parse(gittest.Options(t, "gitfs_remotes: [/srv/a.git]\ngitsnap_webhook_secret: hunter2"))

	assert.Empty(t, parsed.Listeners())
	assert.Equal(t, []string{"gitsnap_webhook_secret does nothing without gitsnap_webhook_listen. Set that to an address such as 0.0.0.0:9420"}, parsed.Warnings)
}
