// Finds the dense layers whose weights are a lookup's table, however a file
// stores the two, and the dequantized weights that regions have in common.

#include "Fuse/Dialect/Graph/IR/ConstantData.h"
#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Dialect/Graph/Transforms/Passes.h"
#include "Fuse/Support/ControlFlow.h"
#include "Quantization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/RegionUtils.h"

#include <cstring>

namespace mlir::fgraph {
#define GEN_PASS_DEF_TIEWEIGHTS
#include "Fuse/Dialect/Graph/Transforms/Passes.h.inc"
} // namespace mlir::fgraph

using namespace mlir;
using namespace mlir::fgraph;

/// So many rows are compared at a time. They are few beside a vocabulary, and
/// enough for a transposed matrix to be read in long pieces.
constexpr int64_t kMaxRows = 4096;

namespace {
/// A constant of floats with a row for each token, which may be stored
/// transposed.
struct Matrix {
  static std::optional<Matrix> of(Value value, bool isTransposed);

  RankedTensorType getStoredType() const {
    return cast<RankedTensorType>(ConstantOp(constant).getType());
  }
  int64_t getRows() const { return getStoredType().getDimSize(isTransposed); }
  int64_t getDepth() const { return getStoredType().getDimSize(!isTransposed); }
  int64_t getElementBytes() const {
    return getStoredType().getElementTypeBitWidth() / 8;
  }
  /// Consecutive stored elements. Empty if they cannot be read, which is
  /// reported when the weights are.
  std::string read(int64_t first, int64_t count) const;
  /// Row by row.
  std::string readRows(int64_t first, int64_t count) const;
  /// What equal matrices share, and takes no time to find.
  std::tuple<Type, StringAttr> getKey() const;

  ConstantOp constant;
  bool isTransposed;
};
} // namespace

std::optional<Matrix> Matrix::of(Value value, bool isTransposed) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || type.getRank() != 2 || !type.hasStaticShape() ||
      type.getNumElements() == 0 || !isa<FloatType>(type.getElementType()))
    return std::nullopt;
  if (auto transpose = value.getDefiningOp<TransposeOp>()) {
    isTransposed ^= transpose.getPermutation().front() == 1;
    value = transpose.getInput();
  }
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!constant || isa<SplatElementsAttr>(constant.getValue()))
    return std::nullopt;
  return Matrix{constant, isTransposed};
}

std::string Matrix::read(int64_t first, int64_t count) const {
  size_t offset = first * getElementBytes(), bytes = count * getElementBytes();
  TypedAttr value = ConstantOp(constant).getValue();
  if (auto file = dyn_cast<FileAttr>(value)) {
    auto part = readFileSlice(file.getPath(), file.getOffset() + offset, bytes);
    return part ? (*part)->getBuffer().str() : "";
  }
  ArrayRef<char> all;
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    all = resource.getData();
  else if (auto elements = dyn_cast<DenseElementsAttr>(value))
    all = elements.getRawData();
  return offset + bytes <= all.size() ? std::string(&all[offset], bytes) : "";
}

std::string Matrix::readRows(int64_t first, int64_t count) const {
  int64_t depth = getDepth(), width = getElementBytes();
  if (!isTransposed)
    return read(first * depth, count * depth);
  std::string rows(count * depth * width, '\0');
  for (int64_t k = 0; k < depth; ++k) {
    std::string column = read(k * getRows() + first, count);
    if (column.empty())
      return "";
    char *to = &rows[k * width];
    for (const char *from = column.data(), *end = from + column.size();
         from != end; from += width, to += depth * width)
      std::memcpy(to, from, width);
  }
  return rows;
}

std::tuple<Type, StringAttr> Matrix::getKey() const {
  RankedTensorType type = getStoredType().clone({getRows(), getDepth()});
  return {type,
          StringAttr::get(type.getContext(),
                          read(0, 1) + read(type.getNumElements() - 1, 1))};
}

static bool areEqual(Matrix a, Matrix b) {
  if (a.constant == b.constant)
    return a.isTransposed == b.isTransposed;
  for (int64_t first = 0; first < a.getRows(); first += kMaxRows) {
    int64_t count = std::min(kMaxRows, a.getRows() - first);
    std::string rows = a.readRows(first, count);
    if (rows.empty() || rows != b.readRows(first, count))
      return false;
  }
  return true;
}

static bool looksUpRows(Operation *op) {
  if (auto gather = dyn_cast<GatherOp>(op))
    return gather.getAxis() == 0;
  auto tuples = dyn_cast<GatherNdOp>(op);
  return tuples && tuples.getBatchDims() == 0 &&
         tuples.getIndices().getType().getShape().back() == 1;
}

/// gather(transpose(w), i) = transpose(gather(w, i, axis 1)), since a dense
/// layer reads `w` itself too.
static void lookUpColumns(TransposeOp table) {
  for (Operation *user : llvm::to_vector(table->getUsers())) {
    auto gather = dyn_cast<GatherOp>(user);
    if (!gather || gather.getAxis() != 0)
      continue;
    IRRewriter rewriter(gather);
    Value columns = GatherOp::create(rewriter, gather.getLoc(),
                                     table.getInput(), gather.getIndices(), 1);
    auto order =
        llvm::to_vector(llvm::seq<int64_t>(1, gather.getType().getRank()));
    order.push_back(0);
    rewriter.replaceOpWithNewOp<TransposeOp>(gather, columns, order);
  }
}

/// Whether `op` makes weights of narrower ones. A cast alone does not count:
/// its layer keeps them narrow, which needs the two in one block.
static bool dequantizes(Operation *op) {
  return isa<DequantizeBlocksOp>(op) ||
         (isa<MulOp>(op) && llvm::any_of(op->getUses(), [](OpOperand &use) {
            return isa<DenseOp>(use.getOwner()) && use.getOperandNumber() == 1;
          }));
}

/// Moves dequantizations of constants out of control flow, where equal ones can
/// be merged. None of these ops can fail a call that would not have run it.
static void shareDequantizedWeights(func::FuncOp function) {
  SetVector<Operation *> constant;
  for (Operation *op : fuse::getProgramOps(function.getBody()))
    if ((op->hasTrait<OpTrait::ConstantLike>() ||
         op->hasTrait<ElementwiseOpTrait>() ||
         isa<BroadcastOp, CastOp, ConcatOp, DequantizeBlocksOp, ReshapeOp,
             SliceOp, TransposeOp>(op)) &&
        llvm::all_of(op->getOperands(), [&](Value operand) {
          return isa<RankedTensorType>(operand.getType()) &&
                 constant.contains(operand.getDefiningOp());
        }))
      constant.insert(op);

  DenseSet<Operation *> needed;
  for (Operation *op : llvm::reverse(constant)) {
    if (dequantizes(op))
      needed.insert(op);
    if (needed.contains(op))
      for (Value operand : op->getOperands())
        needed.insert(operand.getDefiningOp());
  }
  if (needed.empty())
    return;
  for (Operation *op : constant)
    if (needed.contains(op) && op->getParentOp() != function)
      op->moveBefore(function.getBody().findAncestorOpInRegion(*op));
  IRRewriter rewriter(function.getContext());
  (void)runRegionDCE(rewriter, function.getBody());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
}

namespace {
struct TieWeights : fgraph::impl::TieWeightsBase<TieWeights> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    // Only the first table of each key is tried, to take linear time.
    DenseMap<std::tuple<Type, StringAttr>, Value> tables;
    DenseSet<Type> shapes;
    // Has `use` read the table that it equals, and says whether there is one.
    auto tie = [&](OpOperand &use, const Matrix &matrix) {
      Value table = tables.lookup(matrix.getKey());
      if (!table || !areEqual(*Matrix::of(table, false), matrix))
        return false;
      moveToTop(table.getDefiningOp());
      use.set(table);
      return true;
    };
    auto isInGraph = [&](Operation *op) {
      return op->getParentWithTrait<OpTrait::IsIsolatedFromAbove>() == function;
    };

    function.walk([&](Operation *op) {
      if (!looksUpRows(op) || !isInGraph(op))
        return;
      OpOperand &use = op->getOpOperand(0);
      if (std::optional<Matrix> matrix = Matrix::of(use.get(), false)) {
        shapes.insert(use.get().getType());
        if (!tie(use, *matrix))
          tables.try_emplace(matrix->getKey(), use.get());
      }
    });
    SetVector<Value> tied;
    function.walk([&](DenseOp dense) {
      std::optional<Matrix> matrix =
          Matrix::of(dense.getWeights(), !dense.getTransposed());
      if (matrix && isInGraph(dense) &&
          shapes.contains(matrix->getStoredType().clone(
              {matrix->getRows(), matrix->getDepth()})) &&
          tie(dense.getWeightsMutable(), *matrix)) {
        dense.setTransposed(true);
        tied.insert(dense.getWeights());
      }
    });
    for (Value table : tied)
      if (auto transpose = table.getDefiningOp<TransposeOp>();
          transpose && transpose.getPermutation().front() == 1)
        lookUpColumns(transpose);
    function.walk(keepTableInBytes);
    shareDequantizedWeights(function);
  }

private:
  /// Where the readers in all regions see it.
  void moveToTop(Operation *op) {
    Block &entry = getOperation().front();
    if (op != &entry.front())
      op->moveBefore(&entry.front());
    for (Value operand : op->getOperands())
      moveToTop(operand.getDefiningOp());
  }
};
} // namespace
