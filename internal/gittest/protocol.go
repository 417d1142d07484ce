package gittest

import (
	"bytes"
	"io"
	"net/http"
)

// AsksForPack tells a request for a pack from those for refs, one of which is a POST too in protocol 2.
func AsksForPack(r *http.Request) bool {
	if r.Method != http.MethodPost {
		return false
	}
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return !bytes.Contains(body, []byte("command=ls-refs"))
}

// Version0 makes a server that knows nothing of protocol 2. middleware may be nil.
func Version0(middleware Middleware) Middleware {
	return func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		r.Header.Del("Git-Protocol")
		if middleware == nil {
			git.ServeHTTP(w, r)
		} else {
			middleware(w, r, git)
		}
	}
}

// Version2 makes a server that speaks nothing but protocol 2, whatever it is asked for.
func Version2(w http.ResponseWriter, r *http.Request, git http.Handler) {
	r.Header.Set("Git-Protocol", "version=2")
	git.ServeHTTP(w, r)
}
