//go:build integration

package console_test

import (
	"testing"
	"time"

	"counterd/internal/server/servertest"
)

func TestARejectsTextNeedsAnAdminToken(t *testing.T) {
	s := servertest.Start(t, config, withTokens)
	track(t, s, time.Now(), event{"cost": "ann@example.com"})
	p := open(t, s.URL)
	p.expect("#sign-in h1", "This server needs a token")
	p.enter("token", readToken)
	p.expect(".reject bdi", "only an admin token is shown the event and its message")
	p.expectPart(".reject", "bad_number · rollup pages · track at 0")
	p.expect(".reject pre", "")

	p.click("#sign-out", "Forget")
	p.expect("#sign-in h1", "This server needs a token")
	p.enter("token", adminToken)
	p.expectPart(".reject pre", "ann@example.com")
}
