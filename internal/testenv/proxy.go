package testenv

import (
	"context"
	"net"
	"sync"
	"testing"
)

// Proxy carries connections on loopback to one of the test's own servers, and
// can be cut as a cable is: nothing is refused, and what was sent arrives late.
type Proxy struct {
	Address string
	cable   sync.RWMutex
}

// StartProxy starts a proxy to an address.
func StartProxy(t testing.TB, to string) *Proxy {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	p := &Proxy{Address: listener.Addr().String()}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := new(net.Dialer).DialContext(context.Background(), "tcp", to)
			if err != nil {
				_ = near.Close()
				continue
			}
			go p.carry(near, far)
			go p.carry(far, near)
		}
	}()
	return p
}

// Cut holds back all traffic until mend is called.
func (p *Proxy) Cut() (mend func()) {
	p.cable.Lock()
	return p.cable.Unlock
}

func (p *Proxy) carry(from, to net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, readErr := from.Read(buffer)
		p.cable.RLock()
		_, err := to.Write(buffer[:n])
		p.cable.RUnlock()
		if err != nil || readErr != nil {
			return
		}
	}
}
