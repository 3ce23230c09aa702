// Compares a model with its reference, and bisects to the first wrong value.
//
// Making every intermediate an output would stop the very fusions that are in
// question. So each probe compiles the graph cut off after a single value: all
// before it fuses as it did, and a rule shows once its whole pattern is in.

#include "Fuse/Execution/Verify.h"

#include "Fuse/Dialect/Graph/IR/GraphOps.h"
#include "Fuse/Execution/Report.h"
#include "Fuse/Support/Provenance.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fuse;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;

/// The magnitude that errors are measured against: the largest, except for
/// outliers such as an attention mask's, which would excuse anything.
static double findScale(const Tensor &tensor) {
  std::vector<double> magnitudes;
  for (int64_t index : llvm::seq(tensor.getNumElements()))
    if (double value = tensor.get(index); std::isfinite(value))
      magnitudes.push_back(std::abs(value));
  if (magnitudes.empty())
    return 0;
  auto small = std::next(magnitudes.begin(), llvm::size(magnitudes) / 10);
  std::nth_element(magnitudes.begin(), small, magnitudes.end());
  double limit = 1e3 * std::max(*small, 1.0), scale = 0;
  for (double magnitude : magnitudes)
    if (magnitude <= limit)
      scale = std::max(scale, magnitude);
  return scale;
}

namespace {
/// The worst element of a tensor.
struct Difference {
  double error = 0;
  std::string description;
};
} // namespace

static Difference compare(const Tensor &actual, const Tensor &expected) {
  if (actual.type != expected.type || actual.shape != expected.shape)
    return {INFINITY, formatv("it is {0}{1}, not {2}{3}", actual.type->name,
                              formatShape(actual.shape), expected.type->name,
                              formatShape(expected.shape))};
  bool isFloat = expected.type->kind == ElementType::Float;
  double scale = findScale(expected), worstError = 0;
  int64_t worst = 0;
  for (int64_t index : llvm::seq(expected.getNumElements())) {
    if (actual.getBits(index) == expected.getBits(index))
      continue;
    double got = actual.get(index), want = expected.get(index);
    if (isFloat && (got == want || (std::isnan(got) && std::isnan(want))))
      continue;
    double error = isFloat && std::isfinite(got) && std::isfinite(want)
                       ? std::abs(got - want) / std::max(scale, std::abs(want))
                       : INFINITY;
    if (error > worstError) {
      worstError = error;
      worst = index;
    }
  }
  if (worstError == 0)
    return {};
  SmallVector<int64_t> position =
      delinearize(worst, computeStrides(expected.shape));
  return {worstError,
          llvm::formatv("element {0} is {1}, not {2}", formatShape(position),
                        llvm::format("%.8g", actual.get(worst)),
                        llvm::format("%.8g", expected.get(worst)))};
}

/// The reference rounds after every op, so the narrowest float decides.
static double chooseTolerance(func::FuncOp graph) {
  double tolerance = 1e-9;
  graph.walk([&](Operation *op) {
    // The reference never rounds a product's input to int8.
    if (auto blocks = dyn_cast<fgraph::DequantizeBlocksOp>(op);
        blocks && blocks.getAllowsInt8())
      tolerance = std::max(tolerance, 6e-2);
    for (Type type : op->getOperandTypes()) {
      type = getElementTypeOrSelf(type);
      if (type.isBF16())
        tolerance = std::max(tolerance, 6e-2);
      else if (type.isF16())
        tolerance = std::max(tolerance, 8e-3);
      else if (type.isF32())
        tolerance = std::max(tolerance, 2e-5);
    }
  });
  return tolerance;
}

namespace {
class Verifier {
public:
  Verifier(Compiler &compiler, func::FuncOp graph,
           const CompileOptions &options, ArrayRef<TensorRef> inputs,
           double tolerance);

  Expected<double> verify(const Model &model);

private:
  struct Outcome {
    std::unique_ptr<Model> model;
    std::vector<Tensor> outputs;
  };

  /// Compiles and runs the graph: whole, or cut off after `last`.
  Expected<Outcome> evaluate(Value last, CompileOptions how);
  Expected<bool> differs(Value value);
  Expected<Value> findFirstWrong(Value wrong);
  Expected<std::string> blame(const Model &model, Value wrong);

  Compiler &compiler;
  func::FuncOp graph;
  CompileOptions tested, reference;
  ArrayRef<TensorRef> inputs;
  double tolerance;
  DenseMap<Value, bool> verdicts;
};
} // namespace

Verifier::Verifier(Compiler &compiler, func::FuncOp graph,
                   const CompileOptions &options, ArrayRef<TensorRef> inputs,
                   double tolerance)
    : compiler(compiler), graph(graph), tested(options), inputs(inputs),
      tolerance(tolerance) {
  tested.dumpObject.clear();
  // A graph that is cut off lacks the outputs to carry.
  tested.pipeline.erase("carry");
  reference = tested;
  reference.pipeline.erase("rules");
  reference.pipeline.erase("precision");
  // Only fused attention can skip padding.
  auto padding = reference.pipeline.find("padding");
  if (padding == reference.pipeline.end() || padding->second != "zero")
    reference.pipeline["fusion"] = "false";
  reference.pipeline["vectorize"] = "false";
  reference.pipeline["offload"] = "none";
}

Expected<Verifier::Outcome> Verifier::evaluate(Value last, CompileOptions how) {
  IRMapping clones;
  OwningOpRef<ModuleOp> module =
      cast<ModuleOp>(graph->getParentOp()->clone(clones));
  if (last) {
    how.pipeline.erase("slice");
    how.pipeline.erase("padding");
    auto function = module->lookupSymbol<func::FuncOp>(graph.getName());
    function.front().getTerminator()->setOperands(clones.lookup(last));
    function.removeResAttrsAttr();
    function.setFunctionType(FunctionType::get(
        graph.getContext(), graph.getArgumentTypes(), last.getType()));
    for (Operation &op :
         llvm::make_early_inc_range(llvm::reverse(function.front())))
      if (isOpTriviallyDead(&op))
        op.erase();
  }
  Outcome outcome;
  if (Error error =
          Model::compile(compiler, *module, how).moveInto(outcome.model))
    return error;
  if (Error error = outcome.model->run(inputs).moveInto(outcome.outputs))
    return error;
  return outcome;
}

Expected<bool> Verifier::differs(Value value) {
  if (auto known = verdicts.find(value); known != verdicts.end())
    return known->second;
  Expected<Outcome> actual = evaluate(value, tested);
  if (!actual)
    return actual.takeError();
  Expected<Outcome> expected = evaluate(value, reference);
  if (!expected)
    return expected.takeError();
  return verdicts[value] =
             compare(actual->outputs[0], expected->outputs[0]).error >
             tolerance;
}

/// The computed tensors that the op of `value` reads.
static SmallVector<Value> getParents(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return {};
  SetVector<Value> operands(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), operands);
  return llvm::filter_to_vector<6>(operands, [](Value operand) {
    return isa<RankedTensorType>(operand.getType()) && isa<OpResult>(operand) &&
           !operand.getDefiningOp()->hasTrait<OpTrait::ConstantLike>();
  });
}

/// All that `value` is computed from, in program order.
static SmallVector<Value> getAncestors(Value value) {
  SetVector<Value> found;
  found.insert_range(getParents(value));
  for (size_t next = 0; next < found.size(); ++next)
    found.insert_range(getParents(found[next]));
  SmallVector<Value> ancestors = llvm::to_vector(found);
  llvm::sort(ancestors, [](Value a, Value b) {
    return a.getDefiningOp()->isBeforeInBlock(b.getDefiningOp());
  });
  return ancestors;
}

/// Finds a wrong value whose parents are all right.
Expected<Value> Verifier::findFirstWrong(Value wrong) {
  SmallVector<Value> suspects = getAncestors(wrong);
  while (true) {
    // A right value can hide a wrong ancestor, so parents are never presumed.
    if (suspects.empty())
      suspects = llvm::filter_to_vector(getParents(wrong), [&](Value parent) {
        return !verdicts.contains(parent) || verdicts[parent];
      });
    if (suspects.empty())
      return wrong;

    Value probe = suspects[suspects.size() / 2];
    Expected<bool> isWrong = differs(probe);
    if (!isWrong)
      return isWrong.takeError();
    DenseSet<Value> before(llvm::from_range, getAncestors(probe));
    llvm::erase_if(suspects, [&](Value suspect) {
      return suspect == probe || before.contains(suspect) != *isWrong;
    });
    if (*isWrong)
      wrong = probe;
  }
}

Expected<std::string> Verifier::blame(const Model &model, Value wrong) {
  Expected<bool> reproduced = differs(wrong);
  if (!reproduced)
    return reproduced.takeError();
  // A fault that needs the other outputs is that of the output's own kernel.
  if (*reproduced)
    if (Error error = findFirstWrong(wrong).moveInto(wrong))
      return error;

  SmallVector<std::string> nodes = getSourceNodes(wrong.getLoc());
  std::string text = "the first value that differs is that of " +
                     (nodes.empty() ? "a nameless node" : nodes.back());
  for (auto [index, kernel] : llvm::enumerate(model.getKernels())) {
    if (nodes.empty() || !llvm::is_contained(kernel.nodes, nodes.back()))
      continue;
    text += "\nit is in " + describeKernel(model, index) + ", made by ";
    return text + (kernel.rules.empty()
                       ? "no rule"
                       : "the rules " + llvm::join(kernel.rules, ", "));
  }
  return text + "\nit is in no kernel: a rule removed it";
}

Expected<double> Verifier::verify(const Model &model) {
  Expected<std::vector<Tensor>> actual = model.run(inputs);
  if (!actual)
    return actual.takeError();
  Expected<Outcome> expected = evaluate(nullptr, reference);
  if (!expected)
    return expected.takeError();

  double largest = 0;
  for (auto [index, port] : llvm::enumerate(model.getOutputs())) {
    Difference difference = compare((*actual)[index], expected->outputs[index]);
    largest = std::max(largest, difference.error);
    if (difference.error <= tolerance)
      continue;
    Expected<std::string> culprit =
        blame(model, graph.front().getTerminator()->getOperand(index));
    return createStringError(formatv(
        "the output '{0}' differs from the unfused scalar form's: {1} (error "
        "{2:e1}, tolerance {3:e1})\n{4}",
        port.name, difference.description, difference.error, tolerance,
        culprit ? *culprit
                : "the search for the cause failed: " +
                      llvm::toString(culprit.takeError())));
  }
  return largest;
}

Expected<double> fuse::verifyModel(const Model &model, const Source &source,
                                   const CompileOptions &options,
                                   ArrayRef<TensorRef> inputs,
                                   std::optional<double> tolerance) {
  Compiler compiler;
  CompileOptions forCall = options;
  setExample(forCall, model, inputs);
  Expected<OwningOpRef<ModuleOp>> module = compiler.load(source, forCall);
  if (!module)
    return module.takeError();
  func::FuncOp graph = getSourceGraph(**module, options);
  if (!graph)
    return createStringError("cannot verify '" + source.name +
                             "': it has been through the pipeline, so its "
                             "unfused form is gone");
  return Verifier(compiler, graph, options, inputs,
                  tolerance.value_or(chooseTolerance(graph)))
      .verify(model);
}
