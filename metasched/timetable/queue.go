package timetable

import (
	"iter"

	"github.com/tidwall/btree"
)

// queue is a set of tasks in the order of their starts.
type queue struct{ keys btree.Set[int64] }

// taskBits is how many low bits of a queue's key hold the task's index. The start is above them.
const taskBits = 20

func (q *queue) set(task int, start int64, member bool) {
	setMember(&q.keys, start<<taskBits|int64(task), member)
}

// from yields the tasks that start at or after a time.
func (q *queue) from(start int64) iter.Seq[int] {
	return func(yield func(int) bool) {
		q.keys.Ascend(start<<taskBits, func(key int64) bool {
			return yield(int(key & (1<<taskBits - 1)))
		})
	}
}

func setMember[K int | int64](set *btree.Set[K], key K, member bool) {
	if member {
		set.Insert(key)
	} else {
		set.Delete(key)
	}
}
