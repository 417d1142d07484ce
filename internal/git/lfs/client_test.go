package lfs_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/git/lfs"
)

// handled answers every request in memory, whatever its host.
type handled http.HandlerFunc

func (h handled) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	h(recorder, request)
	return recorder.Result(), nil
}

func clientOf(handler handled) lfs.Client {
	return lfs.Client{Server: lfs.Link{Href: "https://forge/a.git/info/lfs/", Header: map[string]string{"X-Token": "for the server"}}, Transport: handler}
}

func offerIn(answer string) (lfs.Offer, error) {
	offers, err := clientOf(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, answer) }).Batch([]lfs.Pointer{abc})
	return offers[abc], err
}

func about(fields string) string {
	return fmt.Sprintf(`{"objects": [{"oid": %q, %s}]}`, abc.OID, fields)
}

func TestTheServerOfARepository(t *testing.T) {
	for _, repository := range []string{"https://forge/a", "https://forge/a.git", "https://forge/a.git/"} {
		assert.Equal(t, "https://forge/a.git/info/lfs", lfs.ServerOf(repository))
	}
}

func TestABatchRequest(t *testing.T) {
	offers, err := clientOf(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.Equal(t, "POST https://forge/a.git/info/lfs/objects/batch", r.Method+" "+r.URL.String())
		assert.Equal(t, http.Header{
			"Accept": {"application/vnd.git-lfs+json"}, "Content-Type": {"application/vnd.git-lfs+json"}, "X-Token": {"for the server"},
		}, r.Header)
		assert.JSONEq(t, `{"operation": "download", "transfers": ["basic"], "objects": [{"oid": "`+abc.OID+`", "size": 3}]}`, string(body))
		_, _ = io.WriteString(w, about(`"actions": {"download": {"href": "https://cdn/abc", "header": {"Key": "value"}}}`))
	}).Batch([]lfs.Pointer{abc})

	require.NoError(t, err)
	assert.EqualExportedValues(t, lfs.Link{Href: "https://cdn/abc", Header: map[string]string{"Key": "value"}}, offers[abc].Link)
}

var uselessAnswers = map[string]string{
	`<html>`:                                                                "not that of the LFS batch API",
	`{"message": "hello"}`:                                                  "not that of the LFS batch API",
	`{"transfer": "tus", "objects": []}`:                                    `wants the transfer "tus"`,
	`{"objects": [{"oid": "another"}]}`:                                     "does not have it",
	about(`"size": 3`):                                                      "does not have it",
	about(`"error": {"code": 410}`):                                         "does not have it",
	about(`"error": {"code": 422, "message": "a\nb"}`):                      `refuses it (422 "a\nb")`,
	about(`"actions": {"download": {"href": "file:///abc"}}`):               "not https",
	about(`"actions": {"download": {"href": "http://cdn/abc?hunter2"}}`):    "not https",
	about(`"actions": {"download": {"href": "https://cdn:x/abc?hunter2"}}`): "not http or https",
}

func TestAnswersThatLeadToNoDownload(t *testing.T) {
	client := clientOf(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was asked for", r.URL) })
	for answer, problem := range uselessAnswers {
		offer, err := offerIn(answer)
		if err == nil {
			_, err = client.Open(offer)
		}
		require.ErrorContains(t, err, problem, answer)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestWhenAnOfferHasExpired(t *testing.T) {
	at := func(offset time.Duration) string {
		return fmt.Sprintf(`"expires_at": %q`, time.Now().Add(offset).Format(time.RFC3339))
	}
	for expiry, hasExpired := range map[string]bool{
		`"expires_in": 0`: false, `"expires_in": 3600`: false, `"expires_in": -1`: true, at(time.Hour): false, at(-time.Hour): true,
		`"expires_in": 3600, ` + at(-time.Hour): false, `"expires_at": "0001-01-01T00:00:00Z"`: false,
	} {
		offer, err := offerIn(about(`"actions": {"download": {"href": "https://cdn/abc", ` + expiry + `}}`))
		require.NoError(t, err)
		assert.Equal(t, hasExpired, offer.HasExpired(), expiry)
	}
}

func TestALinksHeadersFollowNoRedirectToAnotherServer(t *testing.T) {
	link := lfs.Link{Href: "https://cdn/start?token=secret", Header: map[string]string{"Authorization": "secret", "X-Token": "secret"}}
	for target, isKept := range map[string]bool{"https://cdn": true, "https://cdn:8443": false, "https://sub.cdn": false, "https://other": false} {
		var sent http.Header
		_, err := clientOf(func(w http.ResponseWriter, r *http.Request) {
			sent = r.Header
			if r.URL.Path == "/start" {
				http.Redirect(w, r, target+"/end", http.StatusFound)
			}
		}).Open(lfs.Offer{Link: link})

		require.NoError(t, err)
		assert.Equal(t, isKept, sent.Get("X-Token") != "", target)
		assert.Equal(t, isKept, strings.Contains(fmt.Sprint(sent), "secret"), target)
	}
}

func TestRedirectsThatAreNotFollowed(t *testing.T) {
	for target, problem := range map[string]string{"https://cdn/abc": "without end", "http://cdn/abc": "from https to http"} {
		_, err := clientOf(func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, target, http.StatusFound) }).
			Open(lfs.Offer{Link: lfs.Link{Href: "https://cdn/abc"}})
		assert.ErrorContains(t, err, problem)
	}
}

func FuzzBatch(f *testing.F) {
	for answer := range uselessAnswers {
		f.Add(answer)
	}
	f.Fuzz(func(t *testing.T, answer string) {
		if offer, err := offerIn(answer); err == nil && offer.Err == nil {
			require.NotEmpty(t, offer.Href)
		}
	})
}
