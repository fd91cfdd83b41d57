// A SYCL program on the CPU device: a copy in, five kernels and a copy out. With any argument, a sixth segfaults.
#include <cstdio>
#include <sycl/sycl.hpp>
#include <vector>

int main(int count, char **) {
  sycl::queue queue(sycl::cpu_selector_v, sycl::property::queue::in_order());
  std::vector<int> host(1024);
  int *data = sycl::malloc_device<int>(host.size(), queue);
  queue.memcpy(data, host.data(), 4096);
  for (int i = 0; i < 5; i++)
    queue.parallel_for<class fill>(host.size(), [=](sycl::id<1> at) { data[at] += 1; });
  queue.memcpy(host.data(), data, 4096).wait();
  std::printf("%d\n", host.back());
  std::fflush(stdout);
  if (count > 1) {
    long stride = count * (1L << 44);
    queue.parallel_for<class scribble>(host.size(), [=](sycl::id<1> at) { data[at + stride] = 7; });
    queue.wait();
  }
  sycl::free(data, queue);
}
