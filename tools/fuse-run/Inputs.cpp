// Reads inputs, and makes up shapes and values that most models accept.

#include "Inputs.h"

#include <cmath>
#include <random>

using namespace mlir;
using namespace mlir::fuse;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

namespace {
/// Chooses dynamic dimensions that agree with those already known: by name, or
/// for nameless ones by axis.
class DynamicSizes {
public:
  void learn(const Port &port, ArrayRef<int64_t> shape) {
    for (auto [axis, size] : llvm::enumerate(shape))
      if (ShapedType::isStatic(size) && axis < port.shape.size())
        sizes.try_emplace(getKey(port, axis), size);
  }

  SmallVector<int64_t> choose(const Port &port) {
    static constexpr int64_t kBatch = 1, kLength = 128;
    SmallVector<int64_t> shape = port.shape;
    for (auto [axis, size] : llvm::enumerate(shape))
      if (ShapedType::isDynamic(size))
        size = sizes.try_emplace(getKey(port, axis), axis ? kLength : kBatch)
                   .first->second;
    return shape;
  }

private:
  using Key = std::pair<std::string, size_t>;
  static Key getKey(const Port &port, size_t axis) {
    return {port.dimNames[axis], port.dimNames[axis].empty() ? axis : 0};
  }

  std::map<Key, int64_t> sizes;
};
} // namespace

static void randomize(const Tensor &tensor, bool isWeights,
                      std::mt19937_64 &random) {
  // Weights of unit variance would saturate every activation and softmax.
  auto depth = static_cast<double>(
      isWeights ? std::max<int64_t>(*llvm::max_element(tensor.shape), 1) : 1);
  std::normal_distribution<double> normal(0, 1 / std::sqrt(depth));
  // Wide integers are indices or masks, for which 0 and 1 are valid.
  const ElementType &type = *tensor.type;
  bool quantized = type.bytes == 1 && type.kind != ElementType::Bool;
  std::uniform_int_distribution<int> uniform(0, quantized ? 255 : 1);
  for (int64_t index : llvm::seq(tensor.getNumElements()))
    tensor.set(index, type.kind == ElementType::Float ? normal(random)
                                                      : uniform(random));
}

static Error readInput(const Model &model, StringRef argument,
                       MutableArrayRef<Tensor> inputs) {
  auto [name, path] = argument.split('=');
  if (path.empty())
    return createStringError("--input takes NAME=FILE, not '" + argument + "'");
  Expected<size_t> index = model.findInput(name);
  if (!index)
    return index.takeError();
  if (inputs[*index].type)
    return createStringError("the input '" + name + "' is given twice");
  return Tensor::readNpy(path).moveInto(inputs[*index]);
}

Expected<std::vector<Tensor>>
fuse::makeInputs(const Model &model, ArrayRef<std::string> files,
                 const ImportOptions &shapes, bool fillMissing, uint64_t seed) {
  std::vector<Port> ports = model.getInputs();
  std::vector<Tensor> inputs(ports.size());
  for (const std::string &argument : files)
    if (Error error = readInput(model, argument, inputs))
      return error;
  if (!files.empty() && !fillMissing)
    return inputs;

  DynamicSizes sizes;
  for (auto [port, input] : llvm::zip_equal(ports, inputs))
    sizes.learn(port, input.shape);
  for (const auto &[name, shape] : shapes.shapes) {
    Expected<size_t> index = model.findInput(name);
    if (!index)
      return index.takeError();
    if (Error error = ports[*index].fixShape(shape))
      return error;
    sizes.learn(ports[*index], shape);
  }

  std::mt19937_64 random(seed);
  for (auto [index, port, input] : llvm::enumerate(ports, inputs)) {
    if (input.type)
      continue;
    if (Error error =
            Tensor::allocate(*port.type, sizes.choose(port)).moveInto(input))
      return error;
    randomize(input, /*isWeights=*/index > 0 && port.shape.size() == 2, random);
  }
  return inputs;
}
