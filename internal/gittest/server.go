package gittest

import (
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

// Middleware stands between a client and git, to misbehave or to watch.
type Middleware func(w http.ResponseWriter, r *http.Request, git http.Handler)

// Server is git-http-backend for one repository.
type Server struct {
	// URL is the repository's.
	URL string
	// Listings counts the requests for refs.
	Listings atomic.Int64

	middleware atomic.Pointer[Middleware]
}

// Serve serves the repository until the test ends. start is httptest.NewServer or NewTLSServer.
func (r *Repo) Serve(start func(http.Handler) *httptest.Server) *Server {
	r.t.Helper()
	server, backend := &Server{}, httpBackend(r.t, filepath.Dir(r.Path))
	listener := listen(r.t, start, func(w http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.URL.Path, "/info/refs") {
			server.Listings.Add(1)
		}
		if middleware := server.middleware.Load(); middleware != nil && *middleware != nil {
			(*middleware)(w, request, backend)
		} else {
			backend.ServeHTTP(w, request)
		}
	})
	server.URL = listener.URL + "/" + filepath.Base(r.Path)
	return server
}

// httpBackend serves the repositories under root with git's own CGI program.
func httpBackend(t testing.TB, root string) http.Handler {
	git, err := exec.LookPath("git")
	if err != nil {
		t.Fatal(err)
	}
	return &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: slices.Concat(gitEnv, []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}),
	}
}

func listen(t testing.TB, start func(http.Handler) *httptest.Server, handler http.HandlerFunc) *httptest.Server {
	server := start(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

// ServeGit serves the repository over git's own protocol until the test ends, and returns its URL.
func (r *Repo) ServeGit() string {
	r.t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			socket, _ := conn.File()
			cmd := exec.Command("git", "daemon", "--inetd", "--export-all", "--log-destination=none")
			cmd.Env, cmd.Stdin, cmd.Stdout = gitEnv, socket, socket
			_, _, _ = cmd.Run(), socket.Close(), conn.Close()
		}
	}()
	return "git://" + listener.Addr().String() + r.Path
}

// Use replaces the middleware. With nil the server behaves again.
func (s *Server) Use(middleware Middleware) { s.middleware.Store(&middleware) }

// Hang answers nothing until the client leaves.
func Hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// RequireLogin demands basic authentication.
func RequireLogin(user, password string) Middleware {
	return func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		if gotUser, gotPassword, _ := r.BasicAuth(); gotUser != user || gotPassword != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		git.ServeHTTP(w, r)
	}
}

// OnPack lets refs be listed, and hands only the request for the pack to middleware.
func OnPack(middleware Middleware) Middleware {
	return func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		if AsksForPack(r) {
			middleware(w, r, git)
		} else {
			git.ServeHTTP(w, r)
		}
	}
}

// HalfThen sends half of git's answer and then lets next go on.
func HalfThen(next Middleware) Middleware {
	return func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		answer := httptest.NewRecorder()
		git.ServeHTTP(answer, r)
		_, _ = w.Write(answer.Body.Bytes()[:answer.Body.Len()/2])
		_ = http.NewResponseController(w).Flush()
		next(w, r, git)
	}
}

// Answer sends a fixed status and body.
func Answer(status int, body string) Middleware {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// WithHeader adds a header to what next answers.
func WithHeader(name, value string, next Middleware) Middleware {
	return func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		w.Header().Add(name, value)
		next(w, r, git)
	}
}
