package adapters

// minHeap has its least key at index 0. Package container/heap would allocate for each item.
type minHeap[T any] []keyed[T]

type keyed[T any] struct {
	key   int64
	value T
}

func (h *minHeap[T]) push(key int64, value T) {
	*h = append(*h, keyed[T]{key, value})
	items := *h
	for i := len(items) - 1; i > 0 && items[i].key < items[(i-1)/2].key; i = (i - 1) / 2 {
		items[i], items[(i-1)/2] = items[(i-1)/2], items[i]
	}
}

func (h *minHeap[T]) pop() T {
	items := *h
	least := items[0].value
	items[0] = items[len(items)-1]
	items = items[:len(items)-1]
	*h = items
	for i := 0; ; {
		child := 2*i + 1
		if child+1 < len(items) && items[child+1].key < items[child].key {
			child++
		}
		if child >= len(items) || items[i].key <= items[child].key {
			return least
		}
		items[i], items[child] = items[child], items[i]
		i = child
	}
}
