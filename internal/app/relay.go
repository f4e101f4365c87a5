package app

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"parley.example/parley/internal/server"
)

// A client's TLS ends at the replica that it reaches, which tells the writer the subject
// that it verified. The writer believes a replica whose secret's digest is in Redis.
const (
	certificateHeader = "Parley-Certificate"
	relayHeader       = "Parley-Relay"
	// vouchPause is well within the minute for which Redis keeps a digest.
	vouchPause = 5 * time.Second
)

type relay struct {
	secret  string
	vouched atomic.Int64 // when, in Unix nanoseconds
}

// relayDigest is no token's digest, so a relay's secret cannot be made an admin's token.
func relayDigest(secret string) string { return "relay:" + digest(secret) }

func (r *replica) vouchForRelay(ctx context.Context) error {
	now := time.Now()
	if now.Sub(time.Unix(0, r.relay.vouched.Load())).Abs() < vouchPause {
		return nil
	}
	err := r.redis.Vouch(ctx, relayDigest(r.relay.secret))
	if err != nil {
		return err
	}
	r.relay.vouched.Store(now.UnixNano())
	return nil
}

func (r *relay) attest(header http.Header, subject string) {
	header.Del(certificateHeader)
	header.Del(relayHeader)
	if subject != "" {
		header.Set(certificateHeader, subject)
		header.Set(relayHeader, r.secret)
	}
}

// receiveCertificate returns the request with the certificate that another replica attests, if one does.
func (r *replica) receiveCertificate(request *http.Request) (*http.Request, error) {
	subject := request.Header.Get(certificateHeader)
	if subject == "" {
		return request, nil
	}
	vouched, err := r.redis.Vouched(request.Context(), relayDigest(request.Header.Get(relayHeader)))
	if !vouched {
		return request, errors.Join(err, errors.New("no replica has that secret"))
	}
	return server.WithCertificate(request, subject), nil
}
