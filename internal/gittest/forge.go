package gittest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Forge serves many repositories through git-http-backend, and one set of LFS files through a mock of the batch API.
type Forge struct {
	*httptest.Server
	t       testing.TB
	root    string
	backend http.Handler

	mu         sync.Mutex
	files      map[string]string
	requests   []Request
	middleware Middleware
	storage    *Forge
}

// Request is what a Forge was asked.
type Request struct {
	Method, Path string
	Header       http.Header
	// Sent counts the bytes of the answer.
	Sent int
}

// NewForge serves until the test ends. start is httptest.NewServer or NewTLSServer.
func NewForge(t testing.TB, start func(http.Handler) *httptest.Server) *Forge {
	t.Helper()
	f := &Forge{t: t, root: t.TempDir(), files: map[string]string{}}
	f.storage, f.backend = f, httpBackend(t, f.root)
	f.Server = listen(t, start, f.serve)
	return f
}

// Add makes a repository at a path such as ops/states.git, and returns it with its URL.
func (f *Forge) Add(name string, files Files) (*Repo, string) {
	f.t.Helper()
	repo, link := NewRepo(f.t, files), filepath.Join(f.root, name)
	if err := os.MkdirAll(filepath.Dir(link), 0o700); err != nil {
		f.t.Fatal(err)
	}
	if err := os.Symlink(repo.Path, link); err != nil {
		f.t.Fatal(err)
	}
	return repo, f.URL + "/" + name
}

// Upload stores an LFS file, and returns its pointer.
func (f *Forge) Upload(content string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.files[fmt.Sprintf("%x", sha256.Sum256([]byte(content)))] = content
	return Pointer(content)
}

// StoreOn has the batch API point at another server for the files, which must be uploaded to both.
func (f *Forge) StoreOn(storage *Forge) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.storage = storage
}

// Use replaces the middleware. With nil the server behaves again.
func (f *Forge) Use(middleware Middleware) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.middleware = middleware
}

// Under hands middleware only the requests whose path holds text.
func Under(text string, middleware Middleware) Middleware {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, text) {
			middleware(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

// Requests returns those whose path holds text.
func (f *Forge) Requests(text string) []Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.requests), func(r Request) bool { return !strings.Contains(r.Path, text) })
}

// Forget drops the requests so far.
func (f *Forge) Forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.requests = nil
}

type countingWriter struct {
	http.ResponseWriter
	count func(int)
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.count(len(p))
	return w.ResponseWriter.Write(p)
}

func (w countingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (f *Forge) serve(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	i, middleware := len(f.requests), f.middleware
	f.requests = append(f.requests, Request{Method: r.Method, Path: r.URL.Path, Header: r.Header.Clone()})
	f.mu.Unlock()
	w = countingWriter{w, func(n int) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if i < len(f.requests) {
			f.requests[i].Sent += n
		}
	}}
	if middleware == nil {
		f.answer(w, r)
	} else {
		middleware(w, r, http.HandlerFunc(f.answer))
	}
}

// DownloadToken is the Authorization header that the batch API hands out for downloads.
const DownloadToken = "Bearer for-one-download"

func (f *Forge) answer(w http.ResponseWriter, r *http.Request) {
	switch {
	case strings.HasSuffix(r.URL.Path, "/objects/batch"):
		f.batch(w, r)
	case !strings.HasPrefix(r.URL.Path, "/storage/"):
		f.backend.ServeHTTP(w, r)
	case r.Header.Get("Authorization") != DownloadToken:
		w.WriteHeader(http.StatusUnauthorized)
	default:
		f.mu.Lock()
		content := f.files[path.Base(r.URL.Path)]
		f.mu.Unlock()
		_, _ = io.WriteString(w, content)
	}
}

func (f *Forge) batch(w http.ResponseWriter, r *http.Request) {
	const mediaType = "application/vnd.git-lfs+json"
	var request struct {
		Operation string
		Objects   []map[string]any
	}
	switch {
	case r.Header.Get("Accept") != mediaType || r.Header.Get("Content-Type") != mediaType:
		w.WriteHeader(http.StatusNotAcceptable)
		return
	case r.Method != http.MethodPost || json.NewDecoder(r.Body).Decode(&request) != nil || request.Operation != "download":
		w.WriteHeader(http.StatusUnprocessableEntity)
		return
	case len(request.Objects) > 100:
		w.WriteHeader(http.StatusRequestEntityTooLarge)
		return
	}
	f.mu.Lock()
	for _, object := range request.Objects {
		oid := fmt.Sprint(object["oid"])
		if _, isThere := f.files[oid]; !isThere {
			object["error"] = map[string]any{"code": http.StatusNotFound, "message": "no such object"}
			continue
		}
		object["actions"] = map[string]any{"download": map[string]any{
			"href": f.storage.URL + "/storage/" + oid, "header": map[string]string{"Authorization": DownloadToken}, "expires_in": 3600,
		}}
	}
	f.mu.Unlock()
	w.Header().Set("Content-Type", mediaType)
	_ = json.NewEncoder(w).Encode(map[string]any{"objects": request.Objects})
}
