// What is hard on a profiler. Arguments: a scene's name, and its milliseconds.

import 'dart:async';
import 'dart:ffi';
import 'dart:io';
import 'dart:isolate';

import 'chains.dart' show Job, cpuMilliseconds, pause, sink, spin, work;

class Order {
  @pragma('vm:prefer-inline')
  int clone() => spin(700000 + sink % 2);
}

Future<void> shared() async {
  await null;
  sink += Order().clone();
}

Future<void> heavy() async {
  for (var call = 0; call < 3; call++) {
    await shared();
  }
}

Future<void> light() async {
  await shared();
}

Future<void> shares(int end) async {
  while (cpuMilliseconds() < end) {
    await heavy();
    await light();
  }
}

/// Keeps enough alive for the old generation to be collected too.
Future<void> allocate(List<Object?> kept, int round) async {
  await null;
  for (var index = 0; index < 2000; index++) {
    kept[(round * 2000 + index) * 7919 % kept.length] = List.filled(20, [
      index,
    ]);
  }
}

Future<void> request(List<Object?> kept, int round) async {
  await allocate(kept, round);
}

Future<void> churn(int milliseconds) async {
  final kept = List<Object?>.filled(100000, null);
  final clock = Stopwatch()..start();
  for (
    var round = 0;
    round < 300 || clock.elapsedMilliseconds < milliseconds;
    round++
  ) {
    await request(kept, round);
  }
}

Future<void> descend(int depth, Job job) async {
  await pause();
  await (depth == 0 ? work(job) : descend(depth - 1, job));
}

Future<void> spinUntil(int end) async {
  await pause();
  while (cpuMilliseconds() < end) {
    sink += spin(3000000 + sink % 2);
  }
}

/// Two functions that await each other wait for the hot one. Here the VM's own
/// `StackTrace.current` would never return.
Future<void> circle(int end) async {
  final done = Completer<void>();
  late Future<void> second;
  Future<void> waitForBoth() async {
    await null;
    await Future.wait([
      spinUntil(end).whenComplete(() => done.complete()),
      second,
    ]);
  }

  Future<void> waitForFirst(Future<void> first) async {
    await first;
  }

  second = waitForFirst(waitForBoth());
  await done.future;
}

typedef Compare = Int Function(Pointer<Int>, Pointer<Int>);

@pragma('vm:never-inline')
int compare(Pointer<Int> left, Pointer<Int> right) {
  sink += spin(20000 + sink % 2);
  return left.value - right.value;
}

Future<void> callNative(int end) async {
  await pause();
  final libc = DynamicLibrary.process();
  final calloc = libc
      .lookupFunction<
        Pointer<Int> Function(Size, Size),
        Pointer<Int> Function(int, int)
      >('calloc');
  final memset = libc
      .lookupFunction<
        Void Function(Pointer, Int, Size),
        void Function(Pointer, int, int)
      >('memset');
  final qsort = libc
      .lookupFunction<
        Void Function(Pointer, Size, Size, Pointer),
        void Function(Pointer, int, int, Pointer)
      >('qsort');
  const count = 1 << 23;
  final numbers = calloc(count, sizeOf<Int>());
  while (cpuMilliseconds() < end) {
    memset(numbers, 0, count * sizeOf<Int>());
    qsort(
      numbers,
      50,
      sizeOf<Int>(),
      Pointer.fromFunction<Compare>(compare, 0),
    );
  }
}

Future<void> readZeros(int end) async {
  await pause();
  final zeros = File('/dev/zero').openSync();
  while (cpuMilliseconds() < end) {
    sink += zeros.readSync(1 << 20).length;
  }
}

Future<void> main(List<String> arguments) async {
  final milliseconds = int.parse(arguments[1]);
  final end = cpuMilliseconds() + milliseconds;
  await switch (arguments[0]) {
    'shares' => shares(end),
    'churn' => Future.wait([
      Isolate.run(() => churn(milliseconds)),
      churn(milliseconds),
    ]),
    'deep' => descend(300, Job('deep', milliseconds)),
    'circle' => circle(end),
    'ffi' => callNative(end),
    'read' => readZeros(end),
    final other => throw ArgumentError('there is no scene "$other"'),
  };
}
