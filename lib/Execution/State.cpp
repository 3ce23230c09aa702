// Locks a state of the runtime's, and words its errors.

#include "Fuse/Execution/State.h"

#include "CarriedCode.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fuse;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;

Expected<std::unique_ptr<State>> State::adopt(const Model &model,
                                              FuseCarry *carry) {
  if (!carry)
    return createStringError("cannot allocate the state");
  return std::unique_ptr<State>(new State(model, carry));
}

Expected<std::unique_ptr<State>> State::start(const Model &model) {
  if (!model.getStoppedIR().empty())
    return model.plan({}).takeError();
  if (!model.carriedCode)
    return createStringError("the model carries nothing from call to call: "
                             "compile it with the option 'carry'");
  return adopt(model, fuseCarryCreate(model.carriedCode.get()));
}

Expected<std::unique_ptr<State>> State::copy() {
  std::scoped_lock lock(turn);
  return adopt(model, fuseCarryCopy(carry));
}

Expected<SmallVector<int64_t>> State::plan(ArrayRef<TensorRef> given) {
  std::scoped_lock lock(turn);
  return model.plan(given, carry);
}

Error State::run(ArrayRef<TensorRef> given, ArrayRef<TensorRef> results,
                 FuseKernelProfile *profile) {
  std::scoped_lock lock(turn);
  return model.run(given, results, profile, carry);
}

Expected<std::vector<Tensor>> State::run(ArrayRef<TensorRef> given,
                                         FuseKernelProfile *profile) {
  std::scoped_lock lock(turn);
  return model.run(given, profile, carry);
}

int64_t State::getLength() {
  std::scoped_lock lock(turn);
  return fuseCarryGetLength(carry);
}

Error State::truncate(int64_t length) {
  std::scoped_lock lock(turn);
  if (const char *why = fuseCarryTruncate(carry, length))
    return createStringError(
        formatv("cannot truncate a state of length {0} to {1}: {2}",
                fuseCarryGetLength(carry), length, why));
  return Error::success();
}

Error State::reorder(ArrayRef<int64_t> rows) {
  std::scoped_lock lock(turn);
  if (const char *why = fuseCarryReorder(carry, rows.data(), llvm::size(rows)))
    return createStringError(formatv("cannot give the state the rows {0}: {1}",
                                     formatShape(rows), why));
  return Error::success();
}

Error State::set(StringRef input, const TensorRef &value) {
  Expected<size_t> position = model.findInput(input);
  if (!position)
    return position.takeError();
  const Port &port = model.getInputs()[*position];
  if (Error error = port.check("input", value))
    return error;
  if (Error error = port.checkData("input", value))
    return error;
  std::scoped_lock lock(turn);
  if (const char *why =
          fuseCarrySet(carry, *position, value.shape.data(), value.data))
    return createStringError("cannot set '" + input + "': " + why);
  return Error::success();
}

Expected<Tensor> State::get(StringRef input) {
  Expected<size_t> position = model.findInput(input);
  if (!position)
    return position.takeError();
  const Port &port = model.getInputs()[*position];
  std::scoped_lock lock(turn);
  const int64_t *dims = fuseCarryGetDims(carry, *position);
  if (!dims)
    return createStringError("the state has no value for '" + input + "'");
  Expected<Tensor> tensor =
      Tensor::allocate(*port.type, {dims, port.shape.size()});
  if (tensor)
    fuseCarryGet(carry, *position, tensor->buffer.data());
  return tensor;
}
