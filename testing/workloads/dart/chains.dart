// Does the same hot work below each kind of awaiter, and prints the VM's own
// stack trace from there. Its argument is the milliseconds of work for each.

import 'dart:async';
import 'dart:io';
import 'dart:isolate';

int sink = 0;

@pragma('vm:prefer-inline')
int mix(int hash, int value) => (hash * 31 + value) & 0xffffff;

/// Compiled ahead of time, this has no frame.
@pragma('vm:never-inline')
int spin(int rounds) {
  var hash = 0;
  for (var round = 0; round < rounds; round++) {
    hash = mix(hash, round);
  }
  return hash;
}

/// CPU time of this thread, so that a loaded machine gives as many samples.
int cpuMilliseconds() {
  final fields = File('/proc/thread-self/schedstat').readAsStringSync();
  return int.parse(fields.split(' ').first) ~/ 1000000;
}

class Job {
  final String name;
  final int milliseconds;

  Job(this.name, this.milliseconds);

  @pragma('vm:never-inline')
  int burn() {
    final end = cpuMilliseconds() + milliseconds;
    print('== $name\n${StackTrace.current}');
    while (cpuMilliseconds() < end) {
      sink += spin(3000000 + sink % 2);
    }
    return sink;
  }
}

Future<void> pause() => Future.delayed(const Duration(milliseconds: 1));

Future<int> work(Job job) async {
  await pause();
  return job.burn();
}

Stream<int> produce(Job job) async* {
  await pause();
  yield job.burn();
}

Stream<int> relay(Job job) async* {
  yield* produce(job);
}

Stream<int> produceByAwait(Job job) async* {
  yield await work(job);
}

class Cart {
  Future<int> total(Job job) async => await work(job) + 1;
}

int increment(int value) => value + 1;

Future<void> viaAwait(Job job) async {
  await Cart().total(job);
}

Future<void> viaThen(Job job) async {
  await work(job).then((value) => value + 2).then(increment);
}

Future<void> inThen(Job job) async {
  await pause().then((_) => job.burn()).then((value) => value + 3);
}

Future<void> viaCatchError(Job job) async {
  await work(job).catchError((Object error) => 4);
}

Future<void> viaWhenComplete(Job job) async {
  await work(job).whenComplete(() => sink += 5);
}

Future<void> viaWait(Job job) async {
  await Future.wait([work(job), pause()]);
}

Future<void> viaRecordWait(Job job) async {
  await (work(job), pause()).wait;
}

Future<void> viaTimeout(Job job) async {
  await work(job).timeout(const Duration(hours: 1));
}

Future<void> viaAwaitFor(Job job) async {
  await for (final value in produceByAwait(job)) {
    sink += value;
  }
}

Future<void> viaYieldStar(Job job) async {
  await for (final value in relay(job)) {
    sink -= value;
  }
}

Future<void> viaFirst(Job job) async {
  await produce(job).first;
}

Future<void> inZone(Job job) async {
  await runZoned(() => work(job), zoneValues: {#request: 1});
}

Future<void> inIsolate(Job job) async {
  await Isolate.run(() async {
    await work(job);
  });
}

const constructs = {
  'viaAwait': viaAwait,
  'viaThen': viaThen,
  'inThen': inThen,
  'viaCatchError': viaCatchError,
  'viaWhenComplete': viaWhenComplete,
  'viaWait': viaWait,
  'viaRecordWait': viaRecordWait,
  'viaTimeout': viaTimeout,
  'viaAwaitFor': viaAwaitFor,
  'viaYieldStar': viaYieldStar,
  'viaFirst': viaFirst,
  'inZone': inZone,
  'inIsolate': inIsolate,
};

Future<void> main(List<String> arguments) async {
  for (final MapEntry(key: name, value: construct) in constructs.entries) {
    await construct(Job(name, int.parse(arguments.first)));
  }
}
