// Three matrix products through oneDNN, which reports each to ITT.
#include <oneapi/dnnl/dnnl.hpp>

int main() {
  using dnnl::memory;
  dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  memory::desc square({64, 64}, memory::data_type::f32, memory::format_tag::ab);
  memory left(square, engine), right(square, engine), result(square, engine);
  dnnl::matmul product(dnnl::matmul::primitive_desc(engine, square, square, square));
  for (int i = 0; i < 3; i++)
    product.execute(stream, {{DNNL_ARG_SRC, left}, {DNNL_ARG_WEIGHTS, right}, {DNNL_ARG_DST, result}});
  stream.wait();
}
