package gittest

import (
	"crypto/hmac"
	"crypto/md5"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/crypto/md4" //nolint:staticcheck // NTLM is made of it
)

var digestField = regexp.MustCompile(`(\w+)="?([^",]*)`)

// RequireDigest demands the login of RFC 7616, with MD5 as Apache has it.
func RequireDigest(user, password string) Middleware {
	sum := func(parts ...string) string { return fmt.Sprintf("%x", md5.Sum([]byte(strings.Join(parts, ":")))) }
	return func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		got := map[string]string{}
		for _, field := range digestField.FindAllStringSubmatch(r.Header.Get("Authorization"), -1) {
			got[field[1]] = field[2]
		}
		if got["response"] == sum(sum(user, "git", password), "n0nce", got["nc"], got["cnonce"], "auth", sum(r.Method, r.RequestURI)) {
			git.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Digest realm="git", nonce="n0nce", algorithm=MD5, qop="auth"`)
		w.WriteHeader(http.StatusUnauthorized)
	}
}

// RequireNTLM demands an NTLMv2 login as MS-NLMP describes it, which holds for one connection, as in IIS.
func RequireNTLM(domain, user, password string) Middleware {
	const (
		nonce = "8 bytes."
		// The type, an empty target name, flags for Unicode, NTLMv2 and target information, the nonce, and that information, which is empty.
		challenge = "NTLMSSP\x00\x02\x00\x00\x00" + "\x00\x00\x00\x00\x30\x00\x00\x00" + "\x01\x02\x88\x00" + nonce + "\x00\x00\x00\x00\x00\x00\x00\x00" +
			"\x04\x00\x04\x00\x30\x00\x00\x00" + "\x00\x00\x00\x00"
	)
	wide := func(ascii string) []byte { return []byte(strings.Join(strings.Split(ascii, ""), "\x00") + "\x00") }
	keyed := func(key, text []byte) []byte {
		mac := hmac.New(md5.New, key)
		mac.Write(text)
		return mac.Sum(nil)
	}
	hashed := md4.New()
	hashed.Write(wide(password))
	key := keyed(hashed.Sum(nil), wide(strings.ToUpper(user)+domain))
	isRight := func(message []byte) bool {
		answer := message[binary.LittleEndian.Uint32(message[24:]):][:binary.LittleEndian.Uint16(message[20:])]
		return hmac.Equal(answer[:md5.Size], keyed(key, append([]byte(nonce), answer[md5.Size:]...)))
	}

	const challenged, loggedIn = 1, 2
	var connections sync.Map
	return func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		message, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(r.Header.Get("Authorization"), "NTLM "))
		switch state, _ := connections.Load(r.RemoteAddr); {
		case strings.HasPrefix(string(message), "NTLMSSP\x00\x01"):
			connections.Store(r.RemoteAddr, challenged)
			w.Header().Set("WWW-Authenticate", "NTLM "+base64.StdEncoding.EncodeToString([]byte(challenge)))
		case state == loggedIn, state == challenged && strings.HasPrefix(string(message), "NTLMSSP\x00\x03") && isRight(message):
			connections.Store(r.RemoteAddr, loggedIn)
			git.ServeHTTP(w, r)
			return
		default:
			w.Header().Add("WWW-Authenticate", "NTLM")
		}
		w.WriteHeader(http.StatusUnauthorized)
	}
}
