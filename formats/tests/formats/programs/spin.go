// Writes Go's own CPU and heap profiles into the current folder.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"syscall"
	"time"
)

var kept [][]byte
var sink uint64

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano())
}

func mix(x uint64) uint64 { return (x ^ x>>7) * 0x9e3779b97f4a7c15 / (x | 1) }

func spin(span time.Duration) {
	for end := cpuTime() + span; cpuTime() < end; {
		for i := 0; i < 1000000; i++ {
			sink += mix(sink + uint64(i))
		}
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func create(name string) *os.File {
	file, err := os.Create(name)
	must(err)
	return file
}

func main() {
	must(pprof.StartCPUProfile(create("cpu.pb.gz")))
	for _, route := range []string{"/cart", "/pay"} {
		pprof.Do(context.Background(), pprof.Labels("route", route), func(context.Context) {
			spin(300 * time.Millisecond)
		})
	}
	pprof.StopCPUProfile()

	for i := 0; i < 20; i++ {
		// So large a block is sure to be sampled.
		kept = append(kept[:len(kept)/2], make([]byte, 16<<20))
	}
	runtime.GC()
	must(pprof.WriteHeapProfile(create("heap.pb.gz")))
}
