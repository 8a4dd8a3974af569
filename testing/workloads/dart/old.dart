// Async work that Dart 2 can run.

Future<int> work() async {
  await null;
  var hash = 0;
  for (var round = 0; round < 200000000; round++) {
    hash = (hash * 31 + round) & 0xffffff;
  }
  return hash;
}

Future<void> main() async {
  print(await work());
}
