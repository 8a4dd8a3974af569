// Goroutines that Go preempts by a signal, and C code that calls back into Go, whose stack then moves.
package main

/*
extern void grow(void);
static volatile unsigned long state;
static __attribute__((noipa)) void in_c(void) {
	for (long i = 0; i < 100000000; i++) state += i;
}
static void call_back(void) {
	grow();
	in_c();
	state++;
}
*/
import "C"

import (
	"runtime"
	"sync"
	"time"
)

var sink uint64

//go:noinline
func hot() (x uint64) {
	for i := uint64(0); i < 150_000_000; i++ {
		x = x*31 + i ^ x>>3
	}
	return x
}

//go:noinline
func descend(depth int) uint64 {
	if depth == 0 {
		return hot()
	}
	return descend(depth-1) + 1
}

//export grow
func grow() { sink += descend(500) }

func main() {
	// Each collection preempts every goroutine.
	go func() {
		for range time.Tick(5 * time.Millisecond) {
			runtime.GC()
		}
	}()
	var group sync.WaitGroup
	group.Add(2)
	for i := 0; i < 2; i++ {
		go func() { defer group.Done(); sink += hot() }()
	}
	C.call_back()
	group.Wait()
}
