// Matrix products, and Einsum as a sequence of them.

#include "ContractionOrder.h"
#include "Fuse/Analysis/Sizes/Extent.h"
#include "Node.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

namespace mlir::fuse::onnx_import {

using namespace fgraph;

static Results importMatMul(Node &node, OnnxBuilder &b) {
  return b.matmul(node.input(0), node.input(1));
}

static Results importGemm(Node &node, OnnxBuilder &b) {
  Tensor input = node.input(0), weights = node.input(1);
  int64_t rank = input.getRank();
  if (weights.getRank() != 2 || (node.getOpset() < 29 ? rank != 2 : rank == 0))
    return b.fail("the operands must be matrices, not {0} and {1}",
                  b.getSizeTable().print(input.shape),
                  b.getSizeTable().print(weights.shape));
  auto scaled = [&](const Tensor &term, float factor) {
    if (factor == 1)
      return term;
    if (!term.isFloat() &&
        (factor != std::trunc(factor) || std::abs(factor) >= 0x1p31F))
      return b.fail("integers cannot be scaled by {0}", factor);
    return b.cast(b.binary<MulOp>(b.widen(term), factor),
                  term.getElementType());
  };
  if (node.flag("transA") && rank > 1) {
    auto order = llvm::to_vector_of<int64_t>(llvm::seq(rank));
    std::swap(order[rank - 2], order[rank - 1]);
    input = b.transpose(input, order);
  }
  Tensor product = scaled(b.dense(input, weights, node.flag("transB")),
                          node.floatAttr("alpha", 1));
  std::optional<Tensor> addend = node.optionalInput(2);
  float beta = node.floatAttr("beta", 1);
  // As in BLAS, a factor of zero hides even a NaN.
  if (!addend || beta == 0)
    return product;
  b.requireBroadcastsTo(addend->shape, product.shape);
  return b.binary<AddOp>(product, scaled(*addend, beta));
}

namespace {

/// An operand of an Einsum, with one character for each axis. The axes of an
/// ellipsis have control characters, numbered from its end.
struct Labelled {
  Tensor tensor;
  std::string labels;

  bool has(char label) const { return llvm::is_contained(labels, label); }
  SymbolicShape getSizes(StringRef subset) const {
    return llvm::map_to_vector(subset, [&](char label) {
      return tensor.getDim(static_cast<int64_t>(labels.find(label)));
    });
  }
};

} // namespace

static std::string getEllipsisLabels(int64_t rank) {
  std::string labels;
  for (int64_t fromEnd = rank; fromEnd > 0; --fromEnd)
    labels += static_cast<char>(fromEnd);
  return labels;
}

static std::string parseLabels(OnnxBuilder &b, StringRef term,
                               int64_t ellipsisRank) {
  auto [before, after] = term.split("...");
  if (!llvm::all_of(before, llvm::isAlpha) ||
      !llvm::all_of(after, llvm::isAlpha))
    b.fail("'{0}' is not a list of subscripts", term);
  return before.str() +
         getEllipsisLabels(term.contains("...") ? ellipsisRank : 0) +
         after.str();
}

static Tensor arrange(OnnxBuilder &b, const Labelled &operand,
                      StringRef order) {
  if (order == operand.labels)
    return operand.tensor;
  return b.transpose(operand.tensor,
                     llvm::map_to_vector(order, [&](char label) {
                       return static_cast<int64_t>(operand.labels.find(label));
                     }));
}

/// Where a label repeats, keeps the diagonal.
static Labelled takeDiagonals(OnnxBuilder &b, Labelled operand) {
  auto &[tensor, labels] = operand;
  for (auto axis = tensor.getRank() - 1; axis > 0 && !b.hasFailed(); --axis) {
    auto first = static_cast<int64_t>(labels.find(labels[axis]));
    if (first == axis)
      continue;
    Size size = b.unify(tensor.getDim(first), tensor.getDim(axis),
                        "the sizes of a repeated subscript");
    SymbolicShape line(tensor.getRank(), 1), shape = tensor.shape;
    line[first] = size;
    shape[axis] = 1;
    Tensor indices = b.broadcast(
        b.reshape(b.iota(size, b.getTypes().getI64Type()), line), shape);
    Tensor diagonal = b.create<GatherElementsOp>(tensor, indices, axis);
    shape.erase(shape.begin() + axis);
    tensor = b.reshape(diagonal, shape);
    labels.erase(axis, 1);
  }
  return operand;
}

/// Sums over the axes whose labels are not `needed`.
static Labelled sumOthers(OnnxBuilder &b, const Labelled &operand,
                          StringRef needed) {
  SmallVector<int64_t> axes;
  std::string kept;
  for (auto [axis, label] : llvm::enumerate(operand.labels)) {
    if (needed.contains(label))
      kept += label;
    else
      axes.push_back(static_cast<int64_t>(axis));
  }
  if (axes.empty())
    return operand;
  return {b.reduce<SumOp>(operand.tensor, axes, /*keepDims=*/false), kept};
}

/// Multiplies two operands, summing over the labels that are not `needed`.
static Labelled contract(OnnxBuilder &b, Labelled lhs, Labelled rhs,
                         const std::string &needed) {
  lhs = sumOthers(b, lhs, needed + rhs.labels);
  rhs = sumOthers(b, rhs, needed + lhs.labels);
  std::string batch, rows, columns, summed;
  for (char label : lhs.labels)
    (!rhs.has(label)                     ? rows
     : llvm::is_contained(needed, label) ? batch
                                         : summed) += label;
  llvm::copy_if(rhs.labels, std::back_inserter(columns),
                [&](char label) { return !lhs.has(label); });

  SymbolicShape depths =
      b.broadcastShapes(lhs.getSizes(summed), rhs.getSizes(summed));
  auto toMatrices = [&](const Labelled &operand, const std::string &first,
                        const SymbolicShape &height, const std::string &second,
                        const SymbolicShape &width) {
    SymbolicShape whole = operand.getSizes(batch), matrices = whole;
    whole.append(height);
    whole.append(width);
    matrices.append({product(height), product(width)});
    Tensor arranged = arrange(b, operand, batch + first + second);
    return b.reshape(b.broadcast(arranged, whole), matrices);
  };
  SymbolicShape heights = lhs.getSizes(rows), widths = rhs.getSizes(columns);
  Tensor left = toMatrices(lhs, rows, heights, summed, depths);
  Tensor right = toMatrices(rhs, summed, depths, columns, widths);
  SymbolicShape shape =
      b.broadcastShapes(lhs.getSizes(batch), rhs.getSizes(batch));
  shape.append(heights);
  shape.append(widths);
  return {b.reshape(b.matmul(left, right), shape), batch + rows + columns};
}

static SmallVector<Product> chooseOrder(ArrayRef<Labelled> operands,
                                        StringRef output) {
  SmallVector<std::string> terms;
  std::map<char, double> sizes;
  for (const auto &[tensor, labels] : operands) {
    terms.push_back(labels);
    for (auto [label, size] : llvm::zip_equal(labels, tensor.shape))
      sizes[label] = std::max<double>(
          sizes[label], size.getConstant().value_or(kTypicalSize));
  }
  return orderProducts(terms, output, sizes);
}

static Results importEinsum(Node &node, OnnxBuilder &b) {
  std::string equation = node.stringAttr("equation", "").str();
  llvm::erase(equation, ' ');
  auto [left, right] = StringRef(equation).split("->");
  SmallVector<StringRef> terms;
  left.split(terms, ',');
  SmallVector<Tensor> inputs = node.allInputs();
  if (terms.size() != inputs.size())
    return b.fail("'{0}' does not have {1} operands", equation, inputs.size());

  std::vector<Labelled> operands;
  std::map<char, int64_t> uses;
  int64_t ellipsisRank = 0;
  for (auto [term, input] : llvm::zip_equal(terms, inputs)) {
    int64_t unlabelled = input.getRank() - llvm::count_if(term, llvm::isAlpha);
    std::string labels = parseLabels(b, term, unlabelled);
    if (labels.size() != input.shape.size())
      return b.fail("'{0}' does not fit rank {1}", term, input.getRank());
    ellipsisRank = std::max(ellipsisRank, unlabelled);
    for (char label : labels)
      ++uses[label];
    operands.push_back(takeDiagonals(b, {input, labels}));
  }
  std::string output = parseLabels(b, right, ellipsisRank);
  if (!StringRef(equation).contains("->")) {
    output = getEllipsisLabels(ellipsisRank);
    for (auto [label, count] : uses)
      if (count == 1 && llvm::isAlpha(label))
        output += label;
  }
  for (char label : output)
    if (!uses.count(label) || llvm::count(output, label) > 1)
      return b.fail("the output '{0}' repeats or invents a subscript", right);

  if (b.hasFailed())
    return operands.front().tensor;
  for (const Product &step : chooseOrder(operands, output))
    if (!b.hasFailed())
      operands.push_back(
          contract(b, operands[step.lhs], operands[step.rhs], step.needed));
  return arrange(b, sumOthers(b, operands.back(), output), output);
}

ArrayRef<Operator> getContractionOperators() {
  static constexpr Operator operators[] = {
      {"Einsum", 12, importEinsum},
      {"Gemm", 7, importGemm},
      {"MatMul", 1, importMatMul},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
