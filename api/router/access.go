package router

import (
	"context"
	"crypto/sha256"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"connectrpc.com/connect"

	counterdv1 "counterd/api/counterd/v1"
)

// Role is what a token may do. Each includes the ones before it.
type Role = counterdv1.Role

// The roles. Public is for pages that show no data.
const (
	Public Role = -1
	Read        = counterdv1.Role_ROLE_READ
	Write       = counterdv1.Role_ROLE_WRITE
	Admin       = counterdv1.Role_ROLE_ADMIN
)

// Tokens holds the accepted tokens. They are looked up by hash, so the time
// that a look-up takes says nothing about them.
type Tokens map[[sha256.Size]byte]Role

// Add accepts a token. One that is added twice has the greater role.
func (t Tokens) Add(token string, role Role) {
	hash := sha256.Sum256([]byte(token))
	t[hash] = max(t[hash], role)
}

func (t Tokens) find(token string) (role Role, known bool) {
	role, known = t[sha256.Sum256([]byte(token))]
	return role, known
}

func bearerToken(header http.Header) (token string, ok bool) {
	scheme, token, _ := strings.Cut(header.Get("Authorization"), " ")
	return strings.TrimSpace(token), strings.EqualFold(scheme, "Bearer")
}

// SetTokens replaces the tokens, for the requests that start from now on.
// With none, every caller is an admin.
func (r *Router) SetTokens(tokens Tokens) { r.tokens.Store(&tokens) }

func (r *Router) authorize(request *http.Request, needed Role) *connect.Error {
	if needed == Public {
		return nil
	}
	tokens := *r.tokens.Load()
	if len(tokens) == 0 {
		return r.checkBrowser(request)
	}
	token, ok := bearerToken(request.Header)
	if !ok {
		return refusal(connect.CodeUnauthenticated, `this server needs a token, in the header "Authorization: Bearer TOKEN" or in COUNTERD_TOKEN`)
	}
	switch role, known := tokens.find(token); {
	case !known:
		return refusal(connect.CodeUnauthenticated, "this server does not know the token")
	case role < needed:
		return refusal(connect.CodePermissionDenied, "this needs the %s role, and the token has the %s role", roleName(needed), roleName(role))
	}
	return nil
}

// IsAdmin reports whether the caller of a handler, whose context this is, has the admin role.
func (r *Router) IsAdmin(ctx context.Context) bool {
	call, ok := connect.CallInfoForHandlerContext(ctx)
	if !ok {
		return false
	}
	tokens := *r.tokens.Load()
	token, _ := bearerToken(call.RequestHeader())
	role, _ := tokens.find(token)
	return len(tokens) == 0 || role == Admin
}

func roleName(role Role) string { return strings.ToLower(strings.TrimPrefix(role.String(), "ROLE_")) }

// checkBrowser keeps web pages away from a server without tokens: both those
// that post to it, and those whose own host name was made to point at it.
func (r *Router) checkBrowser(request *http.Request) *connect.Error {
	if !r.config.AnyHost && !isLocalName(request.Host) {
		return refusal(connect.CodePermissionDenied,
			"without a token this server answers only to localhost or its address; give it a token, or start it with --no-auth")
	}
	if err := r.origins.Check(request); err != nil {
		return connect.NewError(connect.CodePermissionDenied, err)
	}
	return nil
}

// isLocalName reports whether no one else's DNS can have chosen what host means.
func isLocalName(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	if name == "" || strings.EqualFold(name, "localhost") {
		return true
	}
	_, err := netip.ParseAddr(name)
	return err == nil
}
