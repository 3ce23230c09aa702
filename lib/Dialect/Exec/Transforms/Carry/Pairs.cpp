// Follows an output back to the input that it continues.

#include "Pairs.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fexec;
using namespace mlir::fgraph;

std::string fexec::getInputName(func::FuncOp function, unsigned position) {
  auto name = function.getArgAttrOfType<StringAttr>(position, fuse::kNameAttr);
  return name ? name.str() : "arg" + std::to_string(position);
}

std::string fexec::getOutputName(func::FuncOp function, unsigned position) {
  auto name =
      function.getResultAttrOfType<StringAttr>(position, fuse::kNameAttr);
  return name ? name.str() : "result" + std::to_string(position);
}

bool fexec::canBecome(Type output, BlockArgument input) {
  auto from = dyn_cast<RankedTensorType>(output),
       to = dyn_cast<RankedTensorType>(input.getType());
  return from && to && from.getElementType() == to.getElementType() &&
         from.getElementType().isIntOrFloat() &&
         succeeded(verifyCompatibleShape(from, to));
}

/// The tensor that `op` adds positions to, and their axis.
static std::pair<Value, int64_t> getUpdated(Operation *op) {
  using Result = std::pair<Value, int64_t>;
  return TypeSwitch<Operation *, Result>(op)
      .Case([](ConcatOp concat) {
        return Result{concat.getInputs().front(), concat.getAxis()};
      })
      .Case([](AppendOp append) {
        return Result{append.getPast(), append.getAxis()};
      })
      .Case([](InsertOp insert) {
        return Result{insert.getPositions() ? insert.getDest() : Value(),
                      insert.getAxis()};
      })
      .Default(Result());
}

/// Goes back through the ops that only move or convert elements, and lists
/// them.
static Value stripMoves(Value tensor, GraphSizes &sizes,
                        SmallVectorImpl<Operation *> &moves) {
  while (true) {
    tensor = sizes.stripCasts(tensor);
    Operation *op = tensor.getDefiningOp();
    if (!isa_and_present<CastOp, ReshapeOp, SliceOp, TransposeOp>(op))
      return tensor;
    moves.push_back(op);
    tensor = op->getOperand(0);
  }
}

/// How many operands have the elements of `tensor`.
static size_t countReads(Value tensor) {
  size_t count = 0;
  for (Operation *user : tensor.getUsers())
    count += isa<ReshapeOp>(user) ? countReads(user->getResult(0))
                                  : !isa<tensor::DimOp>(user);
  return count;
}

std::optional<Pair> fexec::traceCache(Value present, unsigned output,
                                      GraphSizes &sizes) {
  SmallVector<Operation *> moves;
  Operation *update = stripMoves(present, sizes, moves).getDefiningOp();
  auto [past, axis] = update ? getUpdated(update) : std::pair<Value, int64_t>();
  auto input = dyn_cast_if_present<BlockArgument>(
      past ? stripMoves(past, sizes, moves) : Value());
  if (!input || !isa<func::FuncOp>(input.getOwner()->getParentOp()) ||
      !canBecome(present.getType(), input))
    return std::nullopt;

  Pair pair{FUSE_CARRY_REPLACED, input, output};
  if (llvm::all_of(moves, llvm::IsaPred<CastOp, SliceOp>))
    pair.axis = axis;
  pair.length = sizes.getSize(update->getResult(0), axis);
  // A state can only make room for what it knows of.
  if (auto append = dyn_cast<AppendOp>(update);
      append && !pair.length.isValid())
    pair.length =
        sizes.getSize(past, axis) + sizes.getSize(append.getAdded(), axis);
  if (!moves.empty())
    pair.reason = ("a " + moves.front()->getName().stripDialect() +
                   " stands between the input and the output")
                      .str();
  else if (!pair.length.isValid())
    pair.reason = "its length depends on data";
  else if (!isa<ConcatOp>(update) && countReads(input) > 1)
    pair.reason = "another node reads the positions that are overwritten";
  else
    pair.kind =
        isa<InsertOp>(update) ? FUSE_CARRY_UPDATED : FUSE_CARRY_APPENDED;
  pair.update = update;
  return pair;
}

static FailureOr<unsigned>
findPort(func::FuncOp function, StringRef role, StringRef name, unsigned count,
         std::string (*getName)(func::FuncOp, unsigned)) {
  auto names = llvm::map_to_vector(
      llvm::seq(count), [&](unsigned each) { return getName(function, each); });
  if (auto *found = llvm::find(names, name); found != names.end())
    return found - names.begin();
  return emitError(function.getLoc(), "cannot carry '")
         << name << "': the " << role << " are " << llvm::join(names, ", ");
}

static FailureOr<Pair> readRequest(func::FuncOp function, StringRef request,
                                   GraphSizes &sizes) {
  auto [from, to] = request.split('=');
  if (from.empty() || to.empty())
    return emitError(function.getLoc(), "the option 'carry' takes auto or "
                                        "OUTPUT=INPUT, not '")
           << request << "'";
  FailureOr<unsigned> output = findPort(
      function, "outputs", from, function.getNumResults(), getOutputName);
  if (failed(output))
    return failure();
  FailureOr<unsigned> position = findPort(
      function, "inputs", to, function.getNumArguments(), getInputName);
  if (failed(position))
    return failure();
  BlockArgument input = function.getArgument(*position);
  Value result = function.front().back().getOperand(*output);
  if (!canBecome(result.getType(), input))
    return emitError(function.getLoc(), "cannot carry '")
           << from << "', a " << result.getType() << ", to '" << to << "', a "
           << input.getType()
           << ": they must be tensors of one type, and a size that changes "
              "must be dynamic";
  std::optional<Pair> traced = traceCache(result, *output, sizes);
  if (traced && traced->input == input)
    return *traced;
  Pair pair{FUSE_CARRY_REPLACED, input, output};
  pair.reason = "the output is not the input with positions added";
  return pair;
}

/// A mask or a list of tokens may grow too, and is the caller's to give.
static bool looksLikeCache(const Pair &pair) {
  auto type = cast<ShapedType>(pair.input.getType());
  // A past of a fixed length would serve for only one call.
  if (auto concat = dyn_cast<ConcatOp>(pair.update);
      concat && pair.kind == FUSE_CARRY_APPENDED &&
      !type.isDynamicDim(concat.getAxis()))
    return false;
  return isa<FloatType>(type.getElementType()) ? type.getRank() >= 2
                                               : type.getRank() >= 3;
}

static SmallVector<Pair, 0> findCaches(func::FuncOp function,
                                       GraphSizes &sizes) {
  SmallVector<Pair, 0> pairs = findMergedPairs(function, sizes);
  if (!pairs.empty())
    return pairs;
  for (OpOperand &result : function.front().back().getOpOperands())
    if (std::optional<Pair> pair =
            traceCache(result.get(), result.getOperandNumber(), sizes);
        pair && looksLikeCache(*pair))
      pairs.push_back(*pair);
  return pairs;
}

FailureOr<SmallVector<Pair, 0>> fexec::findPairs(func::FuncOp function,
                                                 ArrayRef<std::string> requests,
                                                 GraphSizes &sizes) {
  SmallVector<Pair, 0> pairs;
  DenseSet<Value> inputs;
  DenseSet<unsigned> outputs;
  auto claim = [&](const Pair &pair) {
    if (inputs.contains(pair.input) ||
        (pair.output && !outputs.insert(*pair.output).second))
      return false;
    inputs.insert(pair.input);
    pairs.push_back(pair);
    return true;
  };
  for (StringRef request : requests) {
    if (request == "auto")
      continue;
    FailureOr<Pair> pair = readRequest(function, request, sizes);
    if (failed(pair))
      return failure();
    if (!claim(*pair))
      return emitError(function.getLoc(), "cannot carry '")
             << request << "': its output or its input is carried already";
  }
  if (llvm::is_contained(requests, "auto")) {
    SmallVector<Pair, 0> found = findCaches(function, sizes);
    if (found.empty())
      return emitError(
          function.getLoc(),
          "carry=auto finds no cache: no output is an input with positions "
          "added along a dynamic axis. Export the model with its past keys "
          "and values, or name each pair as OUTPUT=INPUT");
    bool isMerged = found.front().first != nullptr;
    // The flag speaks for all caches, so no other may be beside them.
    if (isMerged && llvm::any_of(pairs, [](const Pair &pair) {
          return fuseIsCache(pair.kind);
        }))
      return emitError(function.getLoc(),
                       "cannot carry a cache beside a merged decoder's");
    for (const Pair &pair : found)
      claim(pair);
  }
  llvm::sort(pairs, [](const Pair &a, const Pair &b) {
    return a.input.getArgNumber() < b.input.getArgNumber();
  });
  return pairs;
}
