// Keeps Node busy, for its profiler to look at.

function fib(n) {
  return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

function recurse() {
  for (let round = 0; round < 20; round++) fib(30);
}

recurse();
