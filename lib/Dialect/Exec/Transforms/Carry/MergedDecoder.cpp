// A merged decoder is an `scf.if` on a flag. Its second branch makes all
// caches. Its first appends to those of self-attention, and reads those of
// cross-attention without returning them.

#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Pairs.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::fexec;
using namespace mlir::fgraph;

/// What keys or values are used for, which is the same in both branches: the
/// weights of the next dense layer, and the number of products before it.
using Role = std::pair<Attribute, unsigned>;

static Value stripViews(Value tensor) {
  while (isa_and_present<ReshapeOp, TransposeOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

/// The constant that `weights` are converted from, or null.
static Attribute getConstant(Value weights) {
  Operation *op = weights.getDefiningOp();
  while (op && op->getNumOperands() > 0)
    op = op->getOperand(0).getDefiningOp();
  auto constant = dyn_cast_if_present<ConstantOp>(op);
  return constant ? constant.getValue() : Attribute();
}

static Role findRole(Value tensor) {
  llvm::MapVector<Value, unsigned> products;
  products[stripViews(tensor)] = 0;
  for (size_t next = 0; next < products.size(); ++next) {
    auto [value, count] = products.begin()[next];
    for (Operation *user : value.getUsers()) {
      if (auto dense = dyn_cast<DenseOp>(user))
        return {count > 0 ? getConstant(dense.getWeights()) : nullptr, count};
      if (isa_and_present<GraphDialect>(user->getDialect()))
        products.insert({user->getResult(0), count + isa<MatmulOp>(user)});
    }
  }
  return {};
}

static bool isReadOnlyIn(Value tensor, Region &region) {
  return llvm::all_of(tensor.getUsers(), [&](Operation *user) {
    return isa<ReshapeOp>(user)
               ? isReadOnlyIn(user->getResult(0), region)
               : isa<tensor::DimOp>(user) ||
                     region.isAncestor(user->getParentRegion());
  });
}

static BlockArgument getFlag(scf::IfOp branch) {
  auto read = branch.getCondition().getDefiningOp<tensor::ExtractOp>();
  auto flag = read ? dyn_cast<BlockArgument>(stripViews(read.getTensor()))
                   : BlockArgument();
  auto isOne = [](int64_t size) {
    return size == 1 || ShapedType::isDynamic(size);
  };
  return flag && llvm::all_of(cast<ShapedType>(flag.getType()).getShape(),
                              isOne)
             ? flag
             : nullptr;
}

/// The axis along which a kept cache starts empty.
static int64_t chooseAxis(BlockArgument input, int64_t ofOthers) {
  auto type = cast<ShapedType>(input.getType());
  return std::min(ofOthers, type.getRank() - 1);
}

static SmallVector<Pair, 0> findPairsOf(scf::IfOp branch, GraphSizes &sizes) {
  auto function = cast<func::FuncOp>(branch->getParentOp());
  Region &later = branch.getThenRegion();
  SmallVector<Pair, 0> pairs;
  auto add = [&](Pair pair, OpResult result) {
    pair.first = sizes.stripCasts(
        branch.elseYield().getOperand(result.getResultNumber()));
    if (isReadOnlyIn(pair.input, later) &&
        canBecome(pair.first.getType(), pair.input) &&
        sizes.getSize(pair.first, *pair.axis).isValid())
      pairs.push_back(pair);
  };
  SmallVector<std::pair<unsigned, OpResult>> others;
  for (OpOperand &output : function.front().back().getOpOperands()) {
    auto result = dyn_cast<OpResult>(output.get());
    if (!result || result.getOwner() != branch ||
        !isa<RankedTensorType>(result.getType()))
      continue;
    std::optional<Pair> pair =
        traceCache(branch.thenYield().getOperand(result.getResultNumber()),
                   output.getOperandNumber(), sizes);
    if (!pair)
      others.emplace_back(output.getOperandNumber(), result);
    else if (pair->kind == FUSE_CARRY_APPENDED &&
             later.isAncestor(pair->update->getParentRegion()))
      add(*pair, result);
  }
  if (pairs.empty())
    return pairs;

  // Two inputs of one role leave it open which is meant.
  DenseMap<Role, BlockArgument> inputs;
  for (BlockArgument input : function.getArguments())
    if (isa<RankedTensorType>(input.getType()) && isReadOnlyIn(input, later) &&
        llvm::none_of(pairs, [&](Pair &pair) { return pair.input == input; }))
      if (Role role = findRole(input); role.first)
        if (auto [known, isNew] = inputs.try_emplace(role, input); !isNew)
          known->second = nullptr;
  for (auto [output, result] : others) {
    Value given = sizes.stripCasts(
        branch.thenYield().getOperand(result.getResultNumber()));
    BlockArgument input = dyn_cast<BlockArgument>(given);
    if (!input && llvm::is_contained(sizes.getShape(given), fuse::Size(0)))
      input = inputs.lookup(
          findRole(branch.elseYield().getOperand(result.getResultNumber())));
    if (!input || cast<ShapedType>(input.getType()).getRank() == 0)
      continue;
    Pair pair{FUSE_CARRY_KEPT, input, output,
              chooseAxis(input, *pairs.front().axis)};
    pair.length = sizes.getSize(input, *pair.axis);
    add(pair, result);
  }
  return pairs;
}

SmallVector<Pair, 0> fexec::findMergedPairs(func::FuncOp function,
                                            GraphSizes &sizes) {
  for (auto branch : function.getOps<scf::IfOp>()) {
    BlockArgument flag = getFlag(branch);
    SmallVector<Pair, 0> pairs;
    if (flag)
      pairs = findPairsOf(branch, sizes);
    if (pairs.empty())
      continue;
    pairs.push_back({FUSE_CARRY_FLAG, flag});
    return pairs;
  }
  return {};
}
