// JavaScript that spends its time both in itself and in native code.
const { deflateSync } = require("node:zlib");

const block = Buffer.from(Array.from({ length: 30000 }, (_, n) => n * n).join());

function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

function compress() {
  return deflateSync(block);
}

function serve() {
  while (process.cpuUsage().user < 1e6) {
    fibonacci(29);
    compress();
  }
}

console.log(`pid=${process.pid}`);
serve();
