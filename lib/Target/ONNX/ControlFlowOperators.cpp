// Operators that run subgraphs: If, Loop and Scan.

#include "Loops.h"

#include "mlir/IR/Matchers.h"

namespace mlir::fuse::onnx_import {

static Results toResults(ArrayRef<Tensor> tensors) {
  return {tensors.begin(), tensors.end()};
}

/// Fails unless the branches' results agree in number and element type.
static bool haveEqualRanks(OnnxBuilder &b, const Branch &first,
                           const Branch &second) {
  bool areEqual = true;
  for (auto [one, other] : llvm::zip(first.getResults(), second.getResults())) {
    if (one.getElementType() != other.getElementType())
      b.fail("one branch gives {0} where the other gives {1}",
             one.getElementType(), other.getElementType());
    areEqual &= one.getRank() == other.getRank();
  }
  return areEqual;
}

/// Ranks are static, so a guard chooses the branch. PyTorch exports `squeeze`
/// like this.
static bool assumeCondition(Node &node, OnnxBuilder &b) {
  Tensor condition = node.input(0);
  std::optional<SymbolicShape> elements = b.getElements(condition);
  if (!elements) {
    node.failAsUnknown(condition, "its branches differ in rank, so its "
                                  "condition must follow from constants and "
                                  "the inputs' shapes");
    return true;
  }
  const Size &flag = elements->front();
  return b.getChecks().assume(notEqual(flag, 0),
                              b.getSizeTable().getTypical(flag) != 0);
}

static Results importIf(Node &node, OnnxBuilder &b) {
  const InlinedGraph *onTrue = node.graphAttr("then_branch");
  const InlinedGraph *onFalse = node.graphAttr("else_branch");
  Value condition = b.readFlag(node.input(0));
  if (b.hasFailed())
    return {};
  GraphImporter &importer = node.getImporter();
  auto takeOnly = [&](bool holds) {
    importer.skip(holds ? *onFalse : *onTrue);
    return toResults(importer.addSubgraph(holds ? *onTrue : *onFalse, {}));
  };
  if (matchPattern(condition, m_Constant()))
    return takeOnly(matchPattern(condition, m_One()));
  if (onTrue->outputs.size() != onFalse->outputs.size())
    return b.fail("its branches have {0} and {1} outputs",
                  onTrue->outputs.size(), onFalse->outputs.size());

  bool &ranksDiffer = importer.getFindings(*onTrue).ranksDiffer;
  if (!ranksDiffer) {
    Branch first(b, [&] { return importer.addSubgraph(*onTrue, {}); });
    Branch second(b, [&] { return importer.addSubgraph(*onFalse, {}); });
    if (haveEqualRanks(b, first, second))
      return toResults(Branch::join(b, condition, first, second));
    ranksDiffer = true;
  }
  return takeOnly(assumeCondition(node, b));
}

static Results importLoop(Node &node, OnnxBuilder &b) {
  // Exporters write a loop without a trip count with the largest one.
  constexpr int64_t kEndless = int64_t{1} << 62;
  const InlinedGraph *body = node.graphAttr("body");
  Loop loop;
  if (std::optional<Tensor> count = node.optionalInput(0))
    if (Size limit = b.readSize(*count, "the trip count");
        !b.getSizeTable().isAtMost(kEndless, limit))
      loop.limit = b.getSizeTable().max(limit, 0);
  std::optional<Tensor> condition = node.optionalInput(1);
  if (condition)
    loop.starts = b.readFlag(*condition);
  for (size_t index = 2; index < node.getNumInputs(); ++index)
    loop.initial.push_back(node.input(index));
  if (b.hasFailed())
    return {};
  if (body->outputs.empty())
    return b.fail("its body gives no condition");

  GraphImporter &importer = node.getImporter();
  auto buildBody = [&](const Size &counter,
                       ArrayRef<Tensor> carried) -> Iteration {
    // The condition holds wherever the body runs.
    Tensor holds = b.integer(1, b.getTypes().getI1Type());
    Tensors inputs = {
        b.fromSize(counter),
        b.reshape(holds,
                  SymbolicShape(condition ? condition->getRank() : 0, 1))};
    llvm::append_range(inputs, carried);
    Tensors outputs = importer.addSubgraph(*body, inputs);
    if (outputs.empty())
      return {};
    return {Tensors(llvm::drop_begin(outputs)), b.readFlag(outputs.front())};
  };
  return toResults(createLoop(b, loop, importer.getFindings(*body), buildBody));
}

/// An attribute of `Scan` with one number for each of `count` tensors.
static SmallVector<int64_t> getEach(Node &node, OnnxBuilder &b, StringRef name,
                                    size_t count) {
  SmallVector<int64_t> numbers =
      node.intsAttr(name).value_or(SmallVector<int64_t>(count, 0));
  if (numbers.size() != count)
    b.fail("{0} must be {1} numbers", name, count);
  if (name.ends_with("directions") &&
      llvm::any_of(numbers, [](int64_t way) { return way != 0 && way != 1; }))
    b.fail("each of {0} must be 0 or 1", name);
  return numbers;
}

static Tensor takeRow(OnnxBuilder &b, const Tensor &input, int64_t axis,
                      const Size &position) {
  SymbolicShape shape = input.shape;
  shape.erase(shape.begin() + axis);
  return b.reshape(b.slice(input, axis, {position, 1}), shape);
}

/// Puts the iterations of `stack` along `axis`.
static Tensor arrangeStack(Node &node, OnnxBuilder &b, Tensor stack,
                           int64_t axis, bool isReversed) {
  axis = node.toAxis(axis, stack.getRank());
  if (b.hasFailed())
    return stack;
  if (Size count = stack.getDim(0); isReversed)
    stack = b.slice(stack, 0, {b.getSizeTable().max(count - 1, 0), count, -1});
  if (b.hasFailed())
    return stack;
  auto order = llvm::to_vector(llvm::seq(stack.getRank()));
  std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 1);
  return b.transpose(stack, order);
}

/// The last of `inputs` are scanned, one along each of `axes`. Returns the
/// last states, and then the stacks.
static Tensors scan(Node &node, OnnxBuilder &b, const InlinedGraph &body,
                    ArrayRef<Tensor> inputs, SmallVector<int64_t> axes,
                    ArrayRef<int64_t> directions) {
  if (b.hasFailed())
    return {};
  ArrayRef<Tensor> scanned = inputs.take_back(axes.size());
  Loop loop;
  loop.initial = Tensors(inputs.drop_back(axes.size()));
  for (auto [input, axis] : llvm::zip(scanned, axes)) {
    axis = node.toAxis(axis, input.getRank());
    loop.limit = b.unify(loop.limit.value_or(input.getDim(axis)),
                         input.getDim(axis), "the scanned lengths");
  }
  GraphImporter &importer = node.getImporter();
  auto buildBody = [&](const Size &counter,
                       ArrayRef<Tensor> states) -> Iteration {
    Tensors given(states);
    for (auto [input, axis, way] : llvm::zip(scanned, axes, directions))
      given.push_back(
          takeRow(b, input, axis, way ? *loop.limit - 1 - counter : counter));
    return {importer.addSubgraph(body, given)};
  };
  return createLoop(b, loop, importer.getFindings(body), buildBody);
}

/// Opset 8 scans each row of a batch by itself.
static Tensors scanBatch(Node &node, OnnxBuilder &b, const InlinedGraph &body,
                         ArrayRef<Tensor> inputs, size_t numScanned) {
  if (node.optionalInput(0))
    b.fail("sequence_lens is not supported; export the model for opset 9");
  auto directions = getEach(node, b, "directions", numScanned);
  Loop loop;
  for (const Tensor &input : inputs) {
    Size rows = input.getDim(node.toAxis(0, input.getRank()));
    loop.limit = b.unify(loop.limit.value_or(rows), rows, "the batch sizes");
  }
  auto buildBody = [&](const Size &counter, ArrayRef<Tensor>) -> Iteration {
    Tensors rows;
    for (const Tensor &input : inputs)
      rows.push_back(takeRow(b, input, 0, counter));
    return {scan(node, b, body, rows, SmallVector<int64_t>(numScanned, 0),
                 directions)};
  };
  Findings carriesNothing;
  return createLoop(b, loop, carriesNothing, buildBody);
}

static Results importScan(Node &node, OnnxBuilder &b) {
  const InlinedGraph *body = node.graphAttr("body");
  bool hasBatch = node.getOpset() < 9;
  Tensors inputs;
  for (size_t index = hasBatch ? 1 : 0; index < node.getNumInputs(); ++index)
    inputs.push_back(node.input(index));
  auto numScanned = static_cast<size_t>(node.intAttr("num_scan_inputs"));
  if (numScanned == 0 || numScanned > inputs.size())
    b.fail("num_scan_inputs must be from 1 to {0}", inputs.size());
  if (b.hasFailed())
    return {};
  if (hasBatch)
    return toResults(scanBatch(node, b, *body, inputs, numScanned));

  size_t numStates = inputs.size() - numScanned;
  if (body->outputs.size() < numStates)
    return b.fail("its body gives {0} of {1} states", body->outputs.size(),
                  numStates);
  size_t numStacks = body->outputs.size() - numStates;
  auto inputAxes = getEach(node, b, "scan_input_axes", numScanned);
  auto inputWays = getEach(node, b, "scan_input_directions", numScanned);
  auto outputAxes = getEach(node, b, "scan_output_axes", numStacks);
  auto outputWays = getEach(node, b, "scan_output_directions", numStacks);
  Tensors results = scan(node, b, *body, inputs, inputAxes, inputWays);
  if (b.hasFailed())
    return {};
  for (auto [stack, axis, way] :
       llvm::zip(llvm::drop_begin(results, numStates), outputAxes, outputWays))
    stack = arrangeStack(node, b, stack, axis, way != 0);
  return toResults(results);
}

ArrayRef<Operator> getControlFlowOperators() {
  static constexpr Operator operators[] = {
      {"If", 1, importIf},
      {"Loop", 1, importLoop},
      {"Scan", 8, importScan},
  };
  return operators;
}

} // namespace mlir::fuse::onnx_import
