// Ten short kernels and then two of a second each, with no wait between. With an argument, it is
// killed while the first of those runs.
#include <csignal>
#include <unistd.h>

__global__ void brief() {}

__global__ void lengthy() {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < 1000000000);
}

int main(int count, char **) {
  // Loading a kernel at its first launch may wait for the device.
  cudaFuncAttributes attributes;
  cudaFuncGetAttributes(&attributes, lengthy);
  for (int at = 0; at < 10; at++) brief<<<1, 1>>>();
  for (int at = 0; at < 2; at++) lengthy<<<1, 1>>>();
  if (count > 1) {
    usleep(200000);
    raise(SIGKILL);
  }
  return cudaDeviceSynchronize();
}
