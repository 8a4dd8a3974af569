// JavaScript that spends its time both in itself and in native code.
const { createHash } = require("node:crypto");

const block = Buffer.alloc(1 << 20);

function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

function digest() {
  return createHash("sha512").update(block).digest();
}

function serve() {
  while (process.cpuUsage().user < 1.5e6) {
    fibonacci(27);
    digest();
  }
}

console.log(`pid=${process.pid}`);
serve();
