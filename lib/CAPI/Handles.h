// What the C API's handles hold, and the conversions that its functions share.

#ifndef FUSE_LIB_CAPI_HANDLES_H
#define FUSE_LIB_CAPI_HANDLES_H

#include "Fuse-c/Model.h"

#include "Fuse/Execution/Model.h"

#include <deque>

struct FuseError {
  std::string message;
};

struct FuseModel {
  explicit FuseModel(std::unique_ptr<mlir::fuse::Model> compiled)
      : model(std::move(compiled)), inputs(describe(model->getInputs())),
        outputs(describe(model->getOutputs())),
        stateInputs(describe(model->getStateInputs())),
        stateOutputs(describe(model->getStateOutputs())) {}

  std::vector<FusePort> describe(llvm::ArrayRef<mlir::fuse::Port> ports) {
    std::vector<FusePort> described;
    for (const mlir::fuse::Port &port : ports) {
      std::vector<const char *> &names = dimNames.emplace_back();
      for (const std::string &name : port.dimNames)
        names.push_back(name.c_str());
      described.push_back({port.name.c_str(), port.type->name.begin(),
                           port.shape.size(), port.shape.data(), names.data()});
    }
    return described;
  }

  std::unique_ptr<mlir::fuse::Model> model;
  std::deque<std::vector<const char *>> dimNames;
  std::vector<FusePort> inputs, outputs, stateInputs, stateOutputs;
};

struct FuseOutputs {
  std::vector<mlir::fuse::Tensor> owned;
  std::vector<FuseTensor> tensors;
};

namespace mlir::fuse {

inline SmallVector<TensorRef, 8> fromC(const FuseTensor *tensors,
                                       size_t count) {
  return llvm::map_to_vector<8>(
      ArrayRef(tensors, count), [](const FuseTensor &tensor) {
        return TensorRef{tensor.type, {tensor.dims, tensor.rank}, tensor.data};
      });
}

inline FuseError *toC(llvm::Error error) {
  return error ? new FuseError{llvm::toString(std::move(error))} : nullptr;
}

inline FuseError *toC(llvm::Expected<SmallVector<int64_t>> dims,
                      int64_t *place) {
  if (!dims)
    return toC(dims.takeError());
  llvm::copy(*dims, place);
  return nullptr;
}

inline FuseError *toC(llvm::Expected<std::vector<Tensor>> results,
                      FuseOutputs **place) {
  *place = nullptr;
  if (!results)
    return toC(results.takeError());
  *place = new FuseOutputs{std::move(*results), {}};
  for (const Tensor &tensor : (*place)->owned)
    (*place)->tensors.push_back({tensor.type->name.begin(), tensor.shape.size(),
                                 tensor.shape.data(), tensor.buffer.data()});
  return nullptr;
}

} // namespace mlir::fuse

#endif // FUSE_LIB_CAPI_HANDLES_H
