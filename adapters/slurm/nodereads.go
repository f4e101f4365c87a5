package slurm

import (
	"context"
	"slices"
	"sync"
)

// nodeReads lets simultaneous bookings share one look at their nodes. Asked for more
// than one node, sinfo has the controller send them all, which is most of a booking's cost.
type nodeReads struct {
	// turn is held while sinfo runs.
	turn sync.Mutex

	mu   sync.Mutex
	next *nodeRead // the read that has not begun yet, or nil
}

type nodeRead struct {
	hosts []string
	done  chan struct{} // closed once nodes and err are set
	nodes []*node
	err   error
}

// currentNodes returns the named nodes, and perhaps others, from a read that begins
// after the call. The caller must not change them.
func (c *Cluster) currentNodes(ctx context.Context, hosts []string) ([]*node, error) {
	reads := &c.nodeReads
	reads.mu.Lock()
	if reads.next == nil {
		reads.next = &nodeRead{done: make(chan struct{})}
		go c.readNextNodes(context.WithoutCancel(ctx)) // others may wait for it, and the tools' time-out bounds it
	}
	read := reads.next
	read.hosts = append(read.hosts, hosts...)
	reads.mu.Unlock()
	select {
	case <-read.done:
		return read.nodes, read.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Cluster) readNextNodes(ctx context.Context) {
	reads := &c.nodeReads
	reads.turn.Lock()
	defer reads.turn.Unlock()
	reads.mu.Lock()
	read := reads.next
	reads.next = nil
	reads.mu.Unlock()

	slices.SortFunc(read.hosts, compareHosts)
	read.nodes, _, read.err = c.readNodes(ctx, slices.Compact(read.hosts)...)
	close(read.done)
}
