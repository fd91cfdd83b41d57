// A SYCL program with a bug: `count` trusts its input, and writes far outside `bins`.
#include <cstdio>
#include <sycl/sycl.hpp>

int main() {
  constexpr long size = 1 << 20;
  sycl::queue queue(sycl::property::queue::in_order{});
  long *values = sycl::malloc_device<long>(size, queue);
  long *bins = sycl::malloc_shared<long>(256, queue);
  queue.fill(bins, 0L, 256);
  queue.parallel_for<class square>(size, [=](sycl::id<1> at) { values[at] = at * at; });
  queue.single_task<class count>([=] {
    for (long at = size - 1; at >= 0; at--)
      bins[values[at]] += 1;
  });
  queue.wait();
  std::printf("%ld\n", bins[0]);
}
