// A Go host that calls C, collects garbage, recovers from faults and runs its own profiler.
package main

/*
#include <time.h>
static long cpu_ns(void) {
	struct timespec t;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
	return t.tv_sec * 1000000000L + t.tv_nsec;
}
__attribute__((noipa)) long burn(long ms) {
	long start = cpu_ns(), used;
	do for (volatile int i = 0; i < 5000000; i++) {}
	while ((used = cpu_ns() - start) < ms * 1000000);
	return used;
}
*/
import "C"

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
)

var nowhere *int

func fault() (recovered bool) {
	defer func() { recovered = recover() != nil }()
	return *nowhere == 0
}

//go:noinline
func spinInGo() (x uint64) {
	for i := 0; i < 30_000_000; i++ {
		x = x*6364136223846793005 + 1
	}
	return x
}

func work(burned chan<- int64) {
	var total int64
	for i := 0; i < 3; i++ {
		total += int64(C.burn(120))
		spinInGo()
		runtime.GC()
		if !fault() {
			panic("the fault was lost")
		}
	}
	burned <- total
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func main() {
	own, err := os.Create("own.pprof")
	check(err)
	check(pprof.StartCPUProfile(own))
	burned := make(chan int64)
	for i := 0; i < 3; i++ {
		go work(burned)
	}
	check(exec.Command("true").Run())
	fmt.Fprintf(os.Stderr, "burn_ms=%d\n", (<-burned+<-burned+<-burned)/1e6)
	pprof.StopCPUProfile()
	fmt.Println("ok")
}
