// Gives each cache an argument with room to spare, and records all pairs.

#include "Fuse/Dialect/Exec/IR/ExecOps.h"
#include "Fuse/Dialect/Exec/Transforms/Passes.h"
#include "Fuse/Dialect/Fuse/IR/Attributes.h"
#include "Fuse/Dialect/Fuse/IR/FuseDialect.h"
#include "Fuse/Dialect/Graph/Transforms/Appends.h"
#include "Pairs.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::fexec {
#define GEN_PASS_DEF_CARRY
#include "Fuse/Dialect/Exec/Transforms/Passes.h.inc"
} // namespace mlir::fexec

using namespace mlir;
using namespace mlir::fexec;
using fuse::Size;
using Emitter = ImplicitLocOpBuilder;

//===----------------------------------------------------------------------===//
// The record
//===----------------------------------------------------------------------===//

/// The dimensions of all inputs. Those of carried ones are invalid.
static SmallVector<Size> listFedDims(func::FuncOp function,
                                     ArrayRef<Pair> pairs, GraphSizes &sizes) {
  SmallVector<Size> dims;
  for (BlockArgument input : function.getArguments()) {
    auto type = dyn_cast<RankedTensorType>(input.getType());
    if (llvm::any_of(pairs, [&](const Pair &it) { return it.input == input; }))
      dims.append(type.getRank(), Size::invalid());
    else if (type)
      dims.append(sizes.getShape(input));
  }
  return dims;
}

/// A constant and the position among `fed` of its other factor, or -1. What no
/// call can tell starts at 0.
static std::pair<int64_t, int64_t> explainSize(ArrayRef<Size> spellings,
                                               ArrayRef<Size> fed) {
  for (const Size &size :
       llvm::make_filter_range(spellings, std::mem_fn(&Size::isValid))) {
    if (std::optional<int64_t> constant = size.getConstant())
      return {*constant, -1};
    for (auto [position, dim] : llvm::enumerate(fed))
      if (dim.isValid() && !dim.getConstant())
        if (std::optional<Size> factor = size.divideExactly(dim);
            factor && factor->getConstant() > 0)
          return {*factor->getConstant(), static_cast<int64_t>(position)};
  }
  return {0, -1};
}

static CarriedAttr describe(func::FuncOp function, const Pair &pair,
                            ArrayRef<Size> fed, GraphSizes &sizes) {
  Builder b(function);
  auto type = cast<RankedTensorType>(pair.input.getType());
  SmallVector<int64_t> factors, like;
  for (int64_t axis : llvm::seq(type.getRank())) {
    SmallVector<Size, 2> spellings{sizes.getSize(pair.input, axis)};
    if (pair.kind == FUSE_CARRY_FLAG)
      spellings = {1};
    else if (axis == pair.axis && pair.kind == FUSE_CARRY_APPENDED)
      spellings = {spellings.front().getConstant().value_or(0)};
    else if (axis != pair.axis && pair.first)
      spellings.push_back(sizes.getSize(pair.first, axis));
    std::tie(factors.emplace_back(), like.emplace_back()) =
        explainSize(spellings, fed);
  }
  PortAttr port;
  if (fuseIsCache(pair.kind))
    port = PortAttr::get(
        b.getContext(), b.getStringAttr(getOutputName(function, *pair.output)),
        cast<RankedTensorType>(function.getResultTypes()[*pair.output]),
        function.getResultAttrOfType<ArrayAttr>(*pair.output, fuse::kDimsAttr));
  auto toList = [&](ArrayRef<int64_t> numbers) {
    return numbers.empty() ? nullptr : b.getDenseI64ArrayAttr(numbers);
  };
  return CarriedAttr::get(
      b.getContext(), b.getStringAttr(kCarryKinds[pair.kind]),
      pair.input.getArgNumber(), std::optional<int64_t>(pair.output), pair.axis,
      port, toList(factors), toList(like),
      pair.reason.empty() ? nullptr : b.getStringAttr(pair.reason));
}

//===----------------------------------------------------------------------===//
// Caches
//===----------------------------------------------------------------------===//

static Value getSize(Emitter &b, Value tensor, int64_t axis) {
  return b.createOrFold<tensor::DimOp>(tensor, axis);
}

static void requireEqual(Emitter &b, Value x, Value y, const Twine &message) {
  cf::AssertOp::create(b,
                       arith::CmpIOp::create(b, arith::CmpIPredicate::eq, x, y),
                       message.str());
}

/// At the end of the block, since checks cannot be hoisted over it.
static void keep(Value contents) {
  OpBuilder builder = OpBuilder::atBlockTerminator(contents.getParentBlock());
  KeepOp::create(builder, contents.getLoc(), contents);
}

/// A kernel can only read through a slice that is in its own block.
static void replaceAtEachReader(Value tensor,
                                function_ref<Value(Emitter &)> build) {
  for (OpOperand *use :
       llvm::to_vector(llvm::make_pointer_range(tensor.getUses()))) {
    Operation *reader = use->getOwner();
    if (isa<fgraph::ReshapeOp>(reader)) {
      replaceAtEachReader(reader->getResult(0), [&](Emitter &b) {
        Value input = build(b);
        Operation *view = b.clone(*reader);
        view->setOperand(0, input);
        return view->getResult(0);
      });
    } else if (!isa<tensor::DimOp>(reader)) {
      Emitter b(reader->getLoc(), reader);
      use->set(build(b));
    }
  }
}

namespace {
/// Moves one pair into memory of the caller's.
class Cache {
public:
  /// Adds the argument, and all that belongs at the top of the function.
  Cache(func::FuncOp function, const Pair &pair, int64_t number,
        GraphSizes &sizes)
      : pair(pair), axis(*pair.axis),
        name(getInputName(function, pair.input.getArgNumber())) {
    Emitter top(function.getLoc(), sizes.getEmitter().getBuilder());
    unsigned position = function.getNumArguments();
    (void)function.insertArgument(
        position, getMemoryType(sizes),
        top.getDictionaryAttr(
            NamedAttribute(kCacheAttr, top.getI64IntegerAttr(number))),
        pair.input.getLoc());
    memory = cast<TypedValue<RankedTensorType>>(
        Value(function.getArgument(position)));
    for (int64_t each : llvm::seq(memory.getType().getRank()))
      if (each != axis || pair.kind == FUSE_CARRY_UPDATED)
        requireEqual(top, getSize(top, memory, each),
                     getSize(top, pair.input, each),
                     "the memory of '" + name + "' has another shape");

    pastLength = getSize(top, pair.input, axis);
    length = sizes.materialize(pair.length);
    if (pair.first) {
      Value firstLength = sizes.materialize(sizes.getSize(pair.first, axis));
      Value isEmpty =
          arith::CmpIOp::create(top, arith::CmpIPredicate::eq, pastLength,
                                arith::ConstantIndexOp::create(top, 0));
      length = arith::SelectOp::create(top, isEmpty, firstLength, length);
    }
    LengthOp::create(top, length, number);
  }

  /// Has every reader of the input or the output read the memory.
  void rewrite() {
    if (pair.kind == FUSE_CARRY_UPDATED)
      return update(cast<fgraph::InsertOp>(pair.update));
    replaceAtEachReader(pair.input, [&](Emitter &b) {
      return takeFilled(b, memory, pastLength, pair.input);
    });
    if (pair.kind == FUSE_CARRY_APPENDED)
      append(pair.update);
    if (pair.first)
      fill();
  }

private:
  /// Kernels gain from every size that is static.
  RankedTensorType getMemoryType(GraphSizes &sizes) const {
    if (pair.kind == FUSE_CARRY_UPDATED)
      return cast<fgraph::InsertOp>(pair.update).getType();
    auto type = cast<RankedTensorType>(pair.input.getType());
    SmallVector<int64_t> shape(type.getShape());
    for (auto [each, size] : llvm::enumerate(shape))
      if (std::optional<int64_t> known =
              sizes.getSize(pair.first ? pair.first : pair.input, each)
                  .getConstant())
        size = *known;
    shape[axis] = ShapedType::kDynamic;
    return type.clone(shape);
  }

  /// The first `count` positions of `contents`, with the type of `like`.
  Value takeFilled(Emitter &b, Value contents, Value count, Value like) const {
    SmallVector<OpFoldResult> sizes;
    for (auto [each, size] :
         llvm::enumerate(cast<ShapedType>(like.getType()).getShape())) {
      if (ShapedType::isStatic(size))
        sizes.push_back(b.getIndexAttr(size));
      else
        sizes.push_back(static_cast<int64_t>(each) == axis
                            ? count
                            : getSize(b, memory, each));
    }
    return fgraph::SliceOp::create(
        b, contents, SmallVector<OpFoldResult>(sizes.size(), b.getIndexAttr(0)),
        sizes, SmallVector<int64_t>(sizes.size(), 1));
  }

  void requireLength(Emitter &b, Value actual) const {
    requireEqual(b, actual, length,
                 "a state needs '" + name +
                     "' to grow by the new positions of each call");
  }

  void update(fgraph::InsertOp insert) const {
    insert.getDestMutable().set(memory);
    keep(insert);
  }

  void append(Operation *op) const {
    Emitter b(op->getLoc(), op);
    Value contents = memory, end = pastLength;
    if (auto rows = dyn_cast<fgraph::AppendOp>(op)) {
      end = rows.getLength();
      requireLength(b, end);
      contents = fgraph::insertAlong(b, b.getLoc(), rows.getAdded(), contents,
                                     axis, fgraph::getPositions(b, rows));
    } else {
      SmallVector<Value> parts(op->getOperands().drop_front());
      Value added = b.createOrFold<fgraph::ConcatOp>(parts, axis);
      end = arith::AddIOp::create(b, end, getSize(b, added, axis));
      requireLength(b, end);
      contents =
          fgraph::insertAlong(b, b.getLoc(), added, contents, axis, pastLength);
    }
    keep(contents);
    op->getResult(0).replaceAllUsesWith(
        takeFilled(b, contents, end, op->getResult(0)));
    op->erase();
  }

  /// The first call of a merged decoder. Its attention reads the cache too, so
  /// that the keys are stored once.
  void fill() const {
    auto branch = cast<scf::IfOp>(getResult().getDefiningOp());
    Value made = pair.first;
    auto order = llvm::to_vector(llvm::seq(memory.getType().getRank()));
    if (auto transpose = made.getDefiningOp<fgraph::TransposeOp>()) {
      made = transpose.getInput();
      order.assign(transpose.getPermutation().begin(),
                   transpose.getPermutation().end());
    }
    SmallVector<OpOperand *> readers(llvm::make_pointer_range(made.getUses()));
    auto b = Emitter::atBlockBegin(made.getLoc(), branch.elseBlock());
    if (made.getParentBlock() == branch.elseBlock())
      b.setInsertionPointAfterValue(made);
    else
      readers.clear();

    Value added = fgraph::TransposeOp::create(b, made, order);
    Value count = getSize(b, added, axis);
    requireLength(b, count);
    Value contents = fgraph::insertAlong(b, b.getLoc(), added, memory, axis,
                                         b.getIndexAttr(0));
    keep(contents);
    Value stored =
        fgraph::TransposeOp::create(b, takeFilled(b, contents, count, added),
                                    invertPermutationVector(order));
    for (OpOperand *reader : readers)
      reader->set(stored);
  }

  Value getResult() const {
    return pair.input.getOwner()->back().getOperand(*pair.output);
  }

  const Pair &pair;
  int64_t axis;
  std::string name;
  TypedValue<RankedTensorType> memory;
  /// Before and after the call.
  Value pastLength, length;
};
} // namespace

static void moveIntoCaches(func::FuncOp function, ArrayRef<Pair> pairs,
                           GraphSizes &sizes) {
  Operation *exit = &function.front().back();
  SmallVector<Cache, 0> caches;
  BitVector isCache(function.getNumResults());
  for (const Pair &pair : pairs) {
    if (!fuseIsCache(pair.kind))
      continue;
    caches.emplace_back(function, pair, isCache.count(), sizes);
    isCache.set(*pair.output);
  }
  for (Cache &cache : caches)
    cache.rewrite();

  // An output without a name is known by its position, which changes.
  for (unsigned position : llvm::seq(function.getNumResults()))
    function.setResultAttr(position, fuse::kNameAttr,
                           StringAttr::get(function.getContext(),
                                           getOutputName(function, position)));
  exit->eraseOperands(isCache);
  (void)function.eraseResults(isCache);
}

namespace {
struct Carry : fexec::impl::CarryBase<Carry> {
  using Base::Base;

  void runOnOperation() override {
    if (!pairs.empty() && failed(carry(getOperation())))
      signalPassFailure();
  }

  LogicalResult carry(ModuleOp module) {
    auto functions = llvm::filter_to_vector(
        module.getOps<func::FuncOp>(), [](func::FuncOp function) {
          return function.isPublic() && !function.isExternal();
        });
    if (functions.size() != 1 || !functions.front().getBody().hasOneBlock() ||
        !isa<func::ReturnOp>(functions.front().front().back()) ||
        module->hasAttr(fuse::kCarriedAttr))
      return emitError(module.getLoc(),
                       "the option 'carry' takes a module with one public "
                       "function, of one block, that carries nothing yet");
    func::FuncOp function = functions.front();
    GraphSizes sizes(function);
    FailureOr<SmallVector<Pair, 0>> found =
        findPairs(function, llvm::to_vector_of<std::string>(pairs), sizes);
    if (failed(found))
      return failure();
    SmallVector<Size> fed = listFedDims(function, *found, sizes);
    SmallVector<Attribute> records;
    for (const Pair &pair : *found)
      records.push_back(describe(function, pair, fed, sizes));
    module->setAttr(fuse::kCarriedAttr, ArrayAttr::get(&getContext(), records));
    moveIntoCaches(function, *found, sizes);
    return success();
  }
};
} // namespace
