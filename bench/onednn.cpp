// Dense with a bias in oneDNN, on weights reordered beforehand, as a peer that
// follows bench/worker.py. `fuse-bench-onednn FOLDER M K N THREADS [NAME]`

#include <dnnl.hpp>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <string>

// libgomp's, without the header of the compiler's own OpenMP.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void omp_set_num_threads(int threads);

using dnnl::memory;
using Tag = memory::format_tag;

static memory::desc describe(const memory::dims &shape, Tag tag) {
  return {shape, memory::data_type::f32, tag};
}

static memory readMatrix(const std::string &path, const memory::dims &shape,
                         const dnnl::engine &engine) {
  memory matrix(describe(shape, Tag::ab), engine);
  std::ifstream file(path, std::ios::binary);
  if (!file.read(static_cast<char *>(matrix.get_data_handle()),
                 matrix.get_desc().get_size()))
    throw std::runtime_error("cannot read " + path);
  return matrix;
}

template <typename Call>
static double medianSeconds(Call call, double seconds) {
  using Clock = std::chrono::steady_clock;
  call();
  std::vector<double> times;
  for (double total = 0; times.size() < 2 || total < seconds;) {
    Clock::time_point start = Clock::now();
    call();
    times.push_back(
        std::chrono::duration<double>(Clock::now() - start).count());
    total += times.back();
  }
  std::sort(times.begin(), times.end());
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

static void serve(const std::string &folder, const std::string &name, int64_t m,
                  int64_t k, int64_t n) {
  dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  memory x = readMatrix(folder + "/x.bin", {m, k}, engine);
  memory plain = readMatrix(folder + "/weights.bin", {k, n}, engine);
  memory bias = readMatrix(folder + "/bias.bin", {1, n}, engine);
  memory y(describe({m, n}, Tag::ab), engine);

  memory::desc anyLayout = describe({k, n}, Tag::any);
#if DNNL_VERSION_MAJOR >= 3
  dnnl::matmul::primitive_desc chosen(engine, x.get_desc(), anyLayout,
                                      bias.get_desc(), y.get_desc());
#else
  dnnl::matmul::primitive_desc chosen(
      {x.get_desc(), anyLayout, bias.get_desc(), y.get_desc()}, engine);
#endif
  memory weights(chosen.weights_desc(), engine);
  dnnl::reorder(plain, weights).execute(stream, plain, weights);
  dnnl::matmul matmul(chosen);
  std::unordered_map<int, memory> arguments = {{DNNL_ARG_SRC, x},
                                               {DNNL_ARG_WEIGHTS, weights},
                                               {DNNL_ARG_BIAS, bias},
                                               {DNNL_ARG_DST, y}};
  auto call = [&] {
    matmul.execute(stream, arguments);
    stream.wait();
  };

  call();
  std::ofstream(folder + "/" + name + "-0.bin", std::ios::binary)
      .write(static_cast<char *>(y.get_data_handle()), y.get_desc().get_size());
  const dnnl::version_t *version = dnnl::version();
  std::cout << std::unitbuf << R"({"outputs": [["float32", [)" << m << ", " << n
            << R"(]]], "version": ")" << version->major << '.' << version->minor
            << '.' << version->patch << R"(", "implementation": ")"
            << chosen.impl_info_str() << "\"}\n";
  for (double seconds = 0; std::cin >> seconds;)
    std::cout << medianSeconds(call, seconds) << '\n';
}

int main(int argc, char **argv) try {
  if (argc != 6 && argc != 7)
    throw std::runtime_error(
        "usage: fuse-bench-onednn FOLDER M K N THREADS [NAME]");
  omp_set_num_threads(std::stoi(argv[5]));
  serve(argv[1], argc == 7 ? argv[6] : "onednn", std::stol(argv[2]),
        std::stol(argv[3]), std::stol(argv[4]));
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
