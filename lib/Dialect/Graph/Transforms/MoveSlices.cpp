// Three walks over a function: forward for its sizes, backward for the cuts on
// which all readers of a value agree, and forward again to narrow the ops where
// that pays. Ops change in place, so none is ever computed twice.

#include "Cuts.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Dialect/Graph/IR/ShapeRules.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Fuse/Support/ControlFlow.h"
#include "Fuse/Support/Provenance.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fgraph {
#define GEN_PASS_DEF_MOVESLICES
#include "Fuse/Dialect/Graph/Transforms/Passes.h.inc"
} // namespace mlir::fgraph

using namespace mlir;
using namespace mlir::fgraph;
using fuse::Size;
using fuse::SizeAnalysis;
using Sizes = SmallVector<OpFoldResult>;

static constexpr llvm::StringLiteral kRule = "MoveSlice";

/// The ops of `block` and of its control flow, each after those in its regions.
static void collectOps(Block &block, SmallVectorImpl<Operation *> &ops) {
  for (Operation &op : block) {
    if (fuse::isControlFlow(&op))
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          collectOps(inner, ops);
    ops.push_back(&op);
  }
}

/// Whether narrowing `op` is worth a slice of its operands. The other ops join
/// a neighbour's kernel, and a slice before them would end an epilogue early.
static bool paysForSlice(Operation *op) {
  // A dense layer must see the narrow numbers that its factor was widened from.
  if (isa<CastOp>(op))
    return llvm::any_of(op->getUsers(), llvm::IsaPred<DenseOp>);
  return !op->hasTrait<ElementwiseOpTrait>() &&
         !isa<BroadcastOp, ConcatOp, GatherOp, ReshapeOp, SliceOp, TransposeOp,
              scf::IfOp>(op);
}

template <typename Op>
static void setSizes(Op op, ArrayRef<OpFoldResult> sizes) {
  auto [constants, values] = decomposeMixedValues(sizes);
  op.setStaticSizes(constants);
  op.getSizesMutable().assign(values);
}

namespace {
class SliceMover {
public:
  /// Only sizes that follow from the arguments are known, so they can all be
  /// computed at the top.
  explicit SliceMover(func::FuncOp function)
      : function(function),
        sizes(OpBuilder::atBlockBegin(&function.front()), function.getLoc()) {
    collectOps(function.front(), ops);
  }

  void run();

private:
  /// A region has slices of its own, which need not fit unless it runs.
  using Place = std::pair<Value, Block *>;
  static Place getPlace(const OpOperand &use) {
    return {use.get(), use.getOwner()->getBlock()};
  }

  void analyzeSizes();
  bool fits(const Cut &cut, Value value);
  Cuts findAgreedCuts(Value value);
  void plan(OpResult result);
  bool isNarrowed(const Need &need) const;
  void narrow(OpResult result);
  void restate(Operation *op, ArrayRef<Need> needs);
  Value take(OpOperand &use, const Cuts &cuts);
  Sizes getSizes(Value tensor, OpBuilder &builder);
  void removeSpentOps();

  func::FuncOp function;
  SizeAnalysis sizes;
  SmallVector<Operation *> ops;
  /// What is computed once, with the weights, and so costs a call nothing.
  DenseSet<Value> constants;
  DenseMap<Value, SmallVector<Need, 1>> needsOf;
  DenseMap<OpOperand *, Cuts> wantedBy;
  /// The cuts that an op pays for, and that others may share.
  DenseMap<Place, Cuts> paidFor;
  DenseMap<Value, Cuts> narrowedTo;
  DenseMap<Place, SmallVector<std::pair<Cuts, Value>, 1>> slices;
  /// The slices and gathers whose cut has moved on.
  SmallVector<Operation *> spent;
};
} // namespace

void SliceMover::analyzeSizes() {
  for (BlockArgument argument : function.getArguments())
    sizes.addSource(argument, "an argument");
  auto isIndex = [](Type type) { return type.isIndex(); };
  // These checks precede every kernel, unlike those in or after control flow.
  for (Operation &op : function.front()) {
    if (fuse::isControlFlow(&op) || isa<tensor::ExtractOp>(op))
      break;
    if (auto check = dyn_cast<cf::AssertOp>(op)) {
      if (auto condition = sizes.getCondition(check.getArg());
          condition && condition->size() == 1)
        (void)sizes.getTable().learn(condition->front());
    } else if (isPure(&op) && SizeAnalysis::isSizeOp(&op) &&
               llvm::all_of(op.getResultTypes(), isIndex)) {
      sizes.visit(&op);
    }
  }

  for (Operation *op : ops) {
    if (op->getNumRegions() == 0 && !isa<EntropyOp>(op) &&
        llvm::all_of(op->getOperands(),
                     [&](Value value) { return constants.contains(value); }))
      constants.insert_range(op->getResults());
    if (auto choice = dyn_cast<scf::IfOp>(op)) {
      for (OpResult result : op->getResults()) {
        if (!isa<RankedTensorType>(result.getType()))
          continue;
        unsigned number = result.getResultNumber();
        auto shape = sizes.getShape(choice.thenYield().getOperand(number));
        for (auto [axis, size] : llvm::enumerate(shape))
          if (size !=
              sizes.getSize(choice.elseYield().getOperand(number), axis))
            size = Size::invalid();
        sizes.setShape(result, shape);
      }
    } else if (op->hasTrait<ShapeRuleOpTrait>()) {
      if (isa<RankedTensorType>(op->getResult(0).getType()))
        inferShape(op, sizes, [](fuse::Condition) {});
    } else if (isPure(op) && SizeAnalysis::isSizeOp(op) &&
               llvm::all_of(op->getResultTypes(), isIndex)) {
      sizes.visit(op);
    }
  }
}

/// A cut that is sure to fail stays where it is, to fail the call there.
bool SliceMover::fits(const Cut &cut, Value value) {
  Size extent = cut.isPlain() ? sizes.getSize(value, cut.axis) : cut.extent;
  std::optional<int64_t> length = extent.getConstant();
  return !length ||
         (*length > 1 &&
          llvm::all_of(ArrayRef<Size>{cut.offset,
                                      cut.offset + (cut.size - 1) * cut.step},
                       [&](const Size &end) {
                         int64_t index = end.getConstant().value_or(0);
                         return index >= 0 && index < *length;
                       }));
}

Cuts SliceMover::findAgreedCuts(Value value) {
  std::optional<Cuts> agreed;
  SmallVector<tensor::DimOp> unknownSizes;
  for (OpOperand &use : value.getUses()) {
    if (auto dim = dyn_cast<tensor::DimOp>(use.getOwner())) {
      if (!sizes.getSize(dim.getResult()).isValid())
        unknownSizes.push_back(dim);
      continue;
    }
    Cuts wanted = wantedBy.lookup(&use);
    if (wanted.empty() || use.getOwner()->getBlock() != value.getParentBlock())
      return {};
    if (!agreed)
      agreed = wanted;
    llvm::erase_if(*agreed, [&](const Cut &cut) {
      return !llvm::is_contained(wanted, cut);
    });
  }
  return llvm::filter_to_vector<1>(
      agreed.value_or(Cuts()), [&](const Cut &cut) {
        return fits(cut, value) &&
               llvm::none_of(unknownSizes, [&](tensor::DimOp dim) {
                 return dim.getConstantIndex().value_or(cut.axis) == cut.axis;
               });
      });
}

void SliceMover::plan(OpResult result) {
  auto type = dyn_cast<RankedTensorType>(result.getType());
  if (!type || llvm::is_contained(type.getShape(), 0) ||
      constants.contains(result))
    return;
  SmallVector<Need, 1> needs = findNeeds(result, findAgreedCuts(result), sizes);
  if (needs.empty())
    return;
  bool pays = paysForSlice(result.getOwner());
  for (const Need &need : needs) {
    wantedBy[need.operand].push_back(need.cut);
    if (pays && !llvm::is_contained(paidFor[getPlace(*need.operand)], need.cut))
      paidFor[getPlace(*need.operand)].push_back(need.cut);
  }
  needsOf[result] = std::move(needs);
}

bool SliceMover::isNarrowed(const Need &need) const {
  return llvm::is_contained(narrowedTo.lookup(need.operand->get()), need.cut);
}

/// Each size is a value exactly where the type is dynamic.
Sizes SliceMover::getSizes(Value tensor, OpBuilder &builder) {
  Sizes mixed;
  for (auto [axis, size] : llvm::enumerate(sizes.getShape(tensor))) {
    if (size.isValid() && cast<ShapedType>(tensor.getType()).isDynamicDim(axis))
      mixed.push_back(sizes.materialize(size));
    else
      mixed.push_back(tensor::getMixedSize(builder, tensor.getLoc(), tensor,
                                           static_cast<int64_t>(axis)));
  }
  return mixed;
}

/// The slice of what `use` reads, which all such readers share.
Value SliceMover::take(OpOperand &use, const Cuts &cuts) {
  for (const auto &[known, slice] : slices[getPlace(use)])
    if (known == cuts)
      return slice;

  OpBuilder builder(use.getOwner());
  // Elementwise work joins its last input, which this should not become.
  if (Operation *source = use.get().getDefiningOp();
      source && source->getBlock() == builder.getBlock())
    builder.setInsertionPointAfter(source);
  auto emit = [&](const Size &size) {
    return sizes.getEmitter().emitMixed(size);
  };
  Sizes split, offsets, counts, merged = getSizes(use.get(), builder);
  fuse::SymbolicShape shape = sizes.getShape(use.get());
  SmallVector<int64_t> steps;
  SmallVector<Location> origins;
  auto addAxis = [&](OpFoldResult size, const Cut *cut = nullptr) {
    split.push_back(size);
    offsets.push_back(emit(cut ? cut->offset : Size(0)));
    counts.push_back(cut ? emit(cut->size) : size);
    steps.push_back(cut ? cut->step : 1);
  };
  for (int64_t axis : llvm::seq<int64_t>(llvm::size(merged))) {
    OpFoldResult &size = merged[axis];
    const Cut *cut =
        llvm::find_if(cuts, [&](const Cut &each) { return each.axis == axis; });
    if (cut == cuts.end()) {
      addAxis(size);
      continue;
    }
    if (cut->outer != 1)
      addAxis(emit(cut->outer));
    addAxis(cut->isPlain() ? size : emit(cut->extent), cut);
    if (cut->inner != 1)
      addAxis(emit(cut->inner));
    shape[axis] = cut->getLength();
    size = emit(shape[axis]);
    origins.push_back(cut->origin);
  }

  Location loc = fuse::withRule(builder.getFusedLoc(origins), kRule);
  bool splitsAxes = split.size() != merged.size();
  Value part = use.get();
  if (splitsAxes)
    part = ReshapeOp::create(builder, loc, part, split);
  part = SliceOp::create(builder, loc, part, offsets, counts, steps);
  if (splitsAxes)
    part = ReshapeOp::create(builder, loc, part, merged);
  sizes.setShape(part, shape);
  slices[getPlace(use)].emplace_back(cuts, part);
  return part;
}

/// Corrects the offsets and sizes that `op` has as operands.
void SliceMover::restate(Operation *op, ArrayRef<Need> needs) {
  auto resize = [&](auto sized) {
    Sizes stated = sized.getMixedSizes();
    for (const Need &need : needs)
      if (need.gives)
        stated[need.gives->axis] =
            sizes.getEmitter().emitMixed(need.gives->getLength());
    setSizes(sized, stated);
  };
  TypeSwitch<Operation *>(op)
      .Case<BroadcastOp, ReshapeOp>(resize)
      .Case([&](SliceOp slice) {
        Sizes offsets = slice.getMixedOffsets();
        SmallVector<int64_t> steps(slice.getSteps());
        for (const Need &need : needs) {
          offsets[need.cut.axis] = Builder(op).getIndexAttr(0);
          steps[need.cut.axis] = 1;
        }
        resize(slice);
        auto [fixed, values] = decomposeMixedValues(offsets);
        slice.setStaticOffsets(fixed);
        slice.getOffsetsMutable().assign(values);
        slice.setSteps(steps);
        spent.push_back(op);
      })
      .Case([&](GatherOp) {
        if (llvm::any_of(needs, [](const Need &need) { return !need.gives; }))
          spent.push_back(op);
      });
}

void SliceMover::narrow(OpResult result) {
  SmallVector<Need, 1> all = needsOf.lookup(result);
  auto isThere = [&](const Need &need) {
    return isNarrowed(need) ||
           llvm::is_contained(paidFor.lookup(getPlace(*need.operand)),
                              need.cut);
  };
  // A cut of the result is made if one operand has it, and then all get it.
  Cuts made;
  for (const Need &need : all)
    if (need.gives && isThere(need) && !llvm::is_contained(made, *need.gives))
      made.push_back(*need.gives);
  auto needs = llvm::filter_to_vector<1>(all, [&](const Need &need) {
    return need.gives ? llvm::is_contained(made, *need.gives) : isThere(need);
  });
  if (needs.empty())
    return;

  llvm::SmallMapVector<OpOperand *, Cuts, 2> missing;
  for (const Need &need : needs)
    if (!isNarrowed(need))
      missing[need.operand].push_back(need.cut);
  for (auto &[operand, cuts] : missing) {
    llvm::sort(cuts,
               [](const Cut &a, const Cut &b) { return a.axis < b.axis; });
    operand->set(take(*operand, cuts));
  }

  // Who asks for a size means that of the whole.
  for (Operation *user : llvm::to_vector(result.getUsers()))
    if (auto dim = dyn_cast<tensor::DimOp>(user))
      if (Size size = sizes.getSize(dim.getResult()); size.isValid())
        dim.replaceAllUsesWith(sizes.materialize(size));
  auto type = cast<RankedTensorType>(result.getType());
  fuse::SymbolicShape shape = sizes.getShape(result);
  SmallVector<int64_t> staticShape(type.getShape());
  for (const Cut &cut : made) {
    shape[cut.axis] = sizes.getTable().simplify(cut.getLength());
    staticShape[cut.axis] =
        shape[cut.axis].getConstant().value_or(ShapedType::kDynamic);
  }
  Operation *op = result.getOwner();
  restate(op, needs);
  result.setType(type.clone(staticShape));
  sizes.setShape(result, shape);
  if (!made.empty())
    op->setLoc(fuse::withRule(op->getLoc(), kRule));
  narrowedTo[result] = std::move(made);
}

void SliceMover::removeSpentOps() {
  for (Operation *op : llvm::reverse(spent)) {
    Value input = op->getOperand(0), result = op->getResult(0);
    OpBuilder builder(op);
    if (auto gather = dyn_cast<GatherOp>(op)) {
      Sizes shape = getSizes(input, builder);
      shape.insert(shape.erase(shape.begin() + gather.getAxis()),
                   gather.getIndices().getType().getRank(),
                   builder.getIndexAttr(1));
      input = ReshapeOp::create(builder, op->getLoc(), input, shape);
    } else if (input.getType() != result.getType() ||
               sizes.getShape(input) != sizes.getShape(result) ||
               llvm::any_of(cast<SliceOp>(op).getSteps(),
                            [](int64_t step) { return step != 1; })) {
      continue;
    }
    result.replaceAllUsesWith(input);
    op->erase();
  }
  function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->use_empty() && SizeAnalysis::isSizeOp(op))
      op->erase();
  });
}

void SliceMover::run() {
  if (llvm::none_of(ops, llvm::IsaPred<GatherOp, SliceOp>))
    return;
  analyzeSizes();
  for (Operation *op : llvm::reverse(ops))
    for (OpResult result : op->getResults())
      plan(result);
  for (Operation *op : ops)
    for (OpResult result : op->getResults())
      narrow(result);
  removeSpentOps();
}

namespace {
struct MoveSlices : fgraph::impl::MoveSlicesBase<MoveSlices> {
  void runOnOperation() override {
    if (!getOperation().isExternal())
      SliceMover(getOperation()).run();
  }
};
} // namespace
