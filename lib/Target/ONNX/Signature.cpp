// Parses the user's shapes, and merges them with the declared ones.

#include "Signature.h"

#include "Refusals.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::fuse {

using onnx_import::makeError;

llvm::Error ImportOptions::addShape(StringRef text) {
  auto malformed = [&] {
    return makeError("the shape '{0}' is not of the form NAME:1x128", text);
  };
  // A name may have colons of its own, as TensorFlow's do.
  auto [name, sizes] = text.rsplit(':');
  if (name.empty() || !text.contains(':'))
    return malformed();
  SmallVector<int64_t> shape;
  if (!sizes.empty())
    for (StringRef size : llvm::split(sizes, 'x'))
      if (int64_t &parsed = shape.emplace_back(ShapedType::kDynamic);
          size != "?" && (size.getAsInteger(10, parsed) || parsed < 0))
        return malformed();
  if (!shapes.try_emplace(name, shape).second)
    return makeError("input '{0}' is given two shapes", name);
  return llvm::Error::success();
}

namespace onnx_import {

using Dimension = onnx::TensorShapeProto::Dimension;

static bool isFixed(const Dimension &dimension) {
  return dimension.has_dim_value() && dimension.dim_value() >= 0;
}

static StringRef getName(const Dimension &dimension) {
  return dimension.dim_param() == "?" ? "" : StringRef(dimension.dim_param());
}

/// Checks a user's shape, and records the named dimensions that it fixes. A
/// name that is given several sizes stays dynamic.
static llvm::Error bindNames(const onnx::TypeProto::Tensor &type,
                             ArrayRef<int64_t> shape,
                             llvm::StringMap<int64_t> &named) {
  if (llvm::any_of(shape, [](int64_t size) {
        return size < 0 && ShapedType::isStatic(size);
      }))
    return makeError("the given shape has a negative size");
  if (!type.has_shape())
    return llvm::Error::success();
  if (static_cast<size_t>(type.shape().dim_size()) != shape.size())
    return makeError("it has rank {0}, but the given shape has rank {1}",
                     type.shape().dim_size(), shape.size());
  for (auto [axis, declared, size] :
       llvm::enumerate(type.shape().dim(), shape)) {
    if (ShapedType::isDynamic(size))
      continue;
    if (isFixed(declared) && declared.dim_value() != size)
      return makeError("dimension {0} is {1}, but is given as {2}", axis,
                       declared.dim_value(), size);
    StringRef name = getName(declared);
    if (!name.empty() && named.try_emplace(name, size).first->second != size)
      named[name] = ShapedType::kDynamic;
  }
  return llvm::Error::success();
}

static llvm::Expected<PortInfo> getPort(const onnx::ValueInfoProto &input,
                                        const ImportOptions &options,
                                        const llvm::StringMap<int64_t> &named,
                                        MLIRContext *context) {
  if (!input.type().has_tensor_type())
    return refuseType(input.type());
  const onnx::TypeProto::Tensor &type = input.type().tensor_type();
  llvm::Expected<Type> element = convertElementType(type.elem_type(), context);
  if (!element)
    return element.takeError();
  PortInfo port{input.name(), {}, {}};
  SmallVector<int64_t> shape;
  if (options.shapes.contains(input.name())) {
    shape = options.shapes.at(input.name());
    port.dimNames.resize(shape.size());
    for (auto [declared, size, name] :
         llvm::zip(type.shape().dim(), shape, port.dimNames)) {
      if (isFixed(declared))
        size = declared.dim_value();
      else if (ShapedType::isDynamic(size))
        name = getName(declared);
    }
  } else if (!type.has_shape()) {
    return makeError("its rank is unknown, so it must be given a shape");
  } else {
    for (const Dimension &declared : type.shape().dim()) {
      StringRef name = getName(declared);
      shape.push_back(isFixed(declared)      ? declared.dim_value()
                      : named.contains(name) ? named.at(name)
                                             : ShapedType::kDynamic);
      port.dimNames.emplace_back(
          named.contains(name) && ShapedType::isStatic(shape.back()) ? ""
                                                                     : name);
    }
  }
  if (llvm::Error error = checkShape(shape))
    return error;
  port.type = RankedTensorType::get(shape, *element);
  return port;
}

llvm::Expected<std::vector<PortInfo>> getInputs(const onnx::GraphProto &graph,
                                                const ImportOptions &options,
                                                MLIRContext *context) {
  auto blame = [](StringRef name, llvm::Error error) {
    return makeError("input '{0}': {1}", name,
                     llvm::toString(std::move(error)));
  };
  llvm::StringSet<> constants;
  for (const onnx::TensorProto &initializer : graph.initializer())
    constants.insert(initializer.name());
  llvm::StringSet<> overridable;
  for (const onnx::ValueInfoProto &input : graph.input())
    if (constants.contains(input.name()))
      overridable.insert(input.name());
  for (StringRef name : options.overridable) {
    if (!overridable.contains(name))
      return makeError("'{0}' cannot be overridable, since it is not both an "
                       "input and an initializer",
                       name);
    constants.erase(name);
  }
  auto inputs = llvm::make_filter_range(graph.input(), [&](const auto &input) {
    return !constants.contains(input.name());
  });

  llvm::SetVector<StringRef> names;
  llvm::StringMap<int64_t> named;
  for (const onnx::ValueInfoProto &input : inputs) {
    if (input.name().empty() || !names.insert(input.name()))
      return makeError("the input name '{0}' is empty or repeated",
                       input.name());
    if (options.shapes.contains(input.name()))
      if (llvm::Error error = bindNames(input.type().tensor_type(),
                                        options.shapes.at(input.name()), named))
        return blame(input.name(), std::move(error));
  }
  for (StringRef name : options.shapes.keys()) {
    if (constants.contains(name))
      return makeError("'{0}' has an initializer, so it is a constant and "
                       "takes no shape",
                       name);
    if (!names.contains(name))
      return makeError("a shape is given for '{0}', but the inputs are: {1}",
                       name, llvm::join(names, ", "));
  }

  std::vector<PortInfo> ports;
  for (const onnx::ValueInfoProto &input : inputs) {
    llvm::Expected<PortInfo> port = getPort(input, options, named, context);
    if (!port)
      return blame(input.name(), port.takeError());
    ports.push_back(std::move(*port));
  }
  return ports;
}

SmallVector<StringRef> getDimensionNames(const onnx::ValueInfoProto &output,
                                         ShapedType type) {
  const onnx::TensorShapeProto &shape = output.type().tensor_type().shape();
  SmallVector<StringRef> names;
  if (shape.dim_size() == type.getRank())
    for (auto [declared, size] : llvm::zip(shape.dim(), type.getShape()))
      names.push_back(ShapedType::isDynamic(size) ? getName(declared) : "");
  if (llvm::all_of(names, std::mem_fn(&StringRef::empty)))
    names.clear();
  return names;
}

} // namespace onnx_import
} // namespace mlir::fuse
