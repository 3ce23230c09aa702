// Prints a model's kernels as JSON, as text, with timings and as a picture.

#include "Fuse/Execution/Report.h"

#include "Fuse/Dialect/Exec/IR/ExecAttributes.h"
#include "Fuse/Support/ControlFlow.h"
#include "Fuse/Support/Provenance.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <set>

using namespace mlir;
using namespace mlir::fuse;
using llvm::formatv;
namespace json = llvm::json;

static constexpr int64_t kReportVersion = 1;

/// Names come from the model, which may hold any bytes.
static std::string toUTF8(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

static json::Array toJSON(ArrayRef<std::string> texts) {
  return json::Array(llvm::map_range(texts, toUTF8));
}

void fuse::printReportJSON(raw_ostream &os, const Model &model) {
  json::OStream out(os, /*IndentSize=*/2);
  out.object([&] {
    out.attribute("version", kReportVersion);
    out.attributeArray("kernels", [&] {
      for (const KernelInfo &kernel : model.getKernels())
        out.object([&] {
          out.attribute("kind", toUTF8(kernel.kind));
          out.attribute("backend", toUTF8(kernel.backend));
          if (kernel.reason)
            out.attribute("reason", toUTF8(*kernel.reason));
          out.attribute("nodes", toJSON(ArrayRef(kernel.nodes)));
          out.attribute("rules", toJSON(ArrayRef(kernel.rules)));
          out.attribute("producers", json::Array(kernel.producers));
          out.attribute("saved_bytes", kernel.savedBytes);
        });
    });
    out.attributeArray("missed", [&] {
      for (const MissInfo &miss : model.getMisses())
        out.object([&] {
          out.attribute("rule", toUTF8(miss.rule));
          out.attribute("node", toUTF8(miss.node));
          out.attribute("reason", toUTF8(miss.reason));
        });
    });
    out.attributeArray("carried", [&] {
      for (const Carried &carried : model.getCarried())
        out.object([&] {
          out.attribute("input", toUTF8(model.getInputs()[carried.input].name));
          if (carried.output >= 0)
            out.attribute("output",
                          toUTF8(model.getOutputs()[carried.output].name));
          out.attribute("kind", fexec::kCarryKinds[carried.kind]);
          out.attribute("in_place", fuseIsCache(carried.kind));
          if (carried.axis >= 0)
            out.attribute("axis", carried.axis);
          if (!carried.reason.empty())
            out.attribute("reason", toUTF8(carried.reason));
        });
    });
    out.attributeObject("padding", [&] {
      const PaddingInfo &padding = model.getPadding();
      out.attribute("skipped", padding.isSkipped());
      out.attribute("masks", toJSON(ArrayRef(padding.masks)));
      if (padding.reason.empty())
        return;
      out.attribute("node", toUTF8(padding.node));
      out.attribute("reason", toUTF8(padding.reason));
      out.attribute("zero_would_help", padding.zero);
    });
    out.attribute("workspace_bytes", model.getWorkspaceBytes());
    out.attribute("weights_bytes", model.getWeightsBytes());
    out.attribute("variants", static_cast<int64_t>(model.getVariantCount()));
    out.attribute("cpu", model.getCpu());
    out.attribute("threads", model.getThreads());
  });
  os << '\n';
}

static std::string formatBytes(int64_t bytes) {
  if (bytes < 1000)
    return formatv("{0} B", bytes);
  auto size = static_cast<double>(bytes);
  return size < 1e6 ? formatv("{0:F1} kB", size / 1e3).str()
                    : formatv("{0:F1} MB", size / 1e6).str();
}

std::string fuse::describeKernel(const Model &model, size_t index) {
  const KernelInfo &kernel = model.getKernels()[index];
  return formatv("kernel {0} ({1}: {2})", index, kernel.kind,
                 llvm::join(kernel.nodes, ", "));
}

static void printCarried(raw_ostream &os, const Model &model,
                         const Carried &carried) {
  StringRef input = model.getInputs()[carried.input].name;
  if (carried.kind == FUSE_CARRY_FLAG) {
    os << formatv("carried {0}: false in a state's first call\n", input);
    return;
  }
  os << formatv("carried {0} to {1}: {2}",
                model.getOutputs()[carried.output].name, input,
                fexec::kCarryKinds[carried.kind]);
  if (fuseIsCache(carried.kind))
    os << " in place\n";
  else
    os << ", since " << carried.reason << '\n';
}

static void printPadding(raw_ostream &os, const PaddingInfo &padding) {
  if (padding.masks.empty())
    return;
  os << "padding under " << llvm::join(padding.masks, ", ") << ": ";
  if (padding.isSkipped())
    os << "skipped" << (padding.zero ? ", and 0 in the outputs" : "");
  else
    os << formatv("computed, because of {0}: {1}", padding.node, padding.reason)
       << (padding.zero ? "; padding=zero would skip it" : "");
  os << '\n';
}

void fuse::printReport(raw_ostream &os, const Model &model) {
  static constexpr const char *kRow = "{0,4}  {1,-11}  {2,-9}  {3,9}  {4}\n";
  os << formatv(kRow, "#", "kind", "backend", "saved", "nodes");
  for (auto [index, kernel] : llvm::enumerate(model.getKernels())) {
    os << formatv(kRow, index, kernel.kind, kernel.backend,
                  kernel.savedBytes ? formatBytes(*kernel.savedBytes) : "?",
                  llvm::join(kernel.nodes, ", "));
    if (!kernel.rules.empty())
      os << formatv(kRow, "", "", "", "",
                    "rules: " + llvm::join(kernel.rules, ", "));
    if (kernel.reason)
      os << formatv(kRow, "", "", "", "", "backend: " + *kernel.reason);
  }
  for (const MissInfo &miss : model.getMisses())
    os << formatv("missed {0} at {1}: {2}\n", miss.rule, miss.node,
                  miss.reason);
  for (const Carried &carried : model.getCarried())
    printCarried(os, model, carried);
  printPadding(os, model.getPadding());
  os << formatv("kernels: {0}, weights: {1}, workspace: {2}\n",
                model.getKernels().size(), formatBytes(model.getWeightsBytes()),
                formatBytes(model.getWorkspaceBytes()));
}

void fuse::printProfile(raw_ostream &os, const Model &model,
                        ArrayRef<FuseKernelProfile> profile, int64_t calls) {
  FuseKernelProfile total = {};
  std::map<StringRef, FuseKernelProfile> kinds;
  for (auto [kernel, record] : llvm::zip_equal(model.getKernels(), profile))
    for (FuseKernelProfile *sum : {&total, &kinds[kernel.kind]}) {
      sum->seconds += record.seconds;
      sum->flops += record.flops;
      sum->bytes += record.bytes;
    }

  auto ratio = [](auto amount, double seconds) {
    return seconds > 0 ? static_cast<double>(amount) / seconds : 0;
  };
  auto printRow = [&](const std::string &label, StringRef kind,
                      const FuseKernelProfile &record, StringRef nodes) {
    os << formatv("{0,4}  {1,-11}  {2,9:F4}  {3,5:F1}  {4,8:F1}  {5,6:F1}",
                  label, kind,
                  1e3 * record.seconds / static_cast<double>(calls),
                  100 * ratio(record.seconds, total.seconds),
                  ratio(record.flops, record.seconds) / 1e9,
                  ratio(record.bytes, record.seconds) / 1e9)
       << (nodes.empty() ? "" : "  ") << nodes << '\n';
  };
  os << "   #  kind                ms      %   GFLOP/s    GB/s  nodes\n";
  for (auto [index, kernel] : llvm::enumerate(model.getKernels()))
    printRow(std::to_string(index), kernel.kind, profile[index],
             llvm::join(kernel.nodes, ", "));
  for (const auto &[kind, sum] : kinds)
    printRow("all", kind, sum, "");
  printRow("all", "kernels", total, "");
}

namespace {
/// A node appears in every kernel that holds it, and outside them all if it
/// became addressing or was folded.
class Picture {
public:
  Picture(raw_ostream &os, const Model &model) : os(os), model(model) {}

  void drawKernels();
  /// The edges of a source that is still a graph.
  void connectNodes(func::FuncOp source);
  /// The edges that the manifest knows.
  void connectKernels();

private:
  static constexpr int64_t kOutside = -1;
  static std::string quote(StringRef text);
  static std::string getId(int64_t kernel, StringRef node) {
    return quote((Twine(kernel) + "/" + node).str());
  }
  std::string getSourceName(Value value);
  void connect(StringRef from, StringRef to);

  raw_ostream &os;
  const Model &model;
  llvm::StringMap<SmallVector<int64_t>> holders;
  std::set<std::string> edges;
};
} // namespace

std::string Picture::quote(StringRef text) {
  std::string quoted = "\"";
  for (char character : toUTF8(text)) {
    if (character == '"' || character == '\\')
      quoted += '\\';
    quoted += character;
  }
  return quoted + '"';
}

void Picture::drawKernels() {
  for (auto [index, kernel] : llvm::enumerate(model.getKernels())) {
    os << formatv("  subgraph cluster{0} {{\n    label={1};\n", index,
                  quote(formatv("{0}: {1}", index, kernel.kind).str()));
    for (const std::string &node : kernel.nodes) {
      holders[node].push_back(static_cast<int64_t>(index));
      os << formatv("    {0} [label={1}];\n", getId(holders[node].back(), node),
                    quote(node));
    }
    os << "  }\n";
  }
}

/// Draws an edge to every copy of `to`, from the nearest copy of `from`.
void Picture::connect(StringRef from, StringRef to) {
  auto getHolders = [&](StringRef node) {
    auto [found, added] = holders.try_emplace(node, 1, kOutside);
    if (added)
      os << formatv("  {0} [label={1}, shape=plain];\n", getId(kOutside, node),
                    quote(node));
    return found->second;
  };
  SmallVector<int64_t> tails = getHolders(from);
  for (int64_t head : getHolders(to)) {
    int64_t tail = tails.front();
    for (int64_t candidate : tails)
      if (candidate <= head || head == kOutside)
        tail = candidate;
    std::string edge =
        formatv("  {0} -> {1};\n", getId(tail, from), getId(head, to));
    if (edges.insert(edge).second)
      os << edge;
  }
}

/// Empty for sizes and constants, which would only clutter the picture.
std::string Picture::getSourceName(Value value) {
  if (!isa<TensorType>(value.getType()))
    return {};
  if (auto argument = dyn_cast<BlockArgument>(value))
    return isControlFlow(argument.getOwner()->getParentOp())
               ? ""
               : "input " + model.getInputs()[argument.getArgNumber()].name;
  SmallVector<std::string> nodes = getSourceNodes(value.getLoc());
  if (nodes.empty() || value.getDefiningOp()->hasTrait<OpTrait::ConstantLike>())
    return {};
  return nodes.back();
}

void Picture::connectNodes(func::FuncOp source) {
  SmallVector<Operation *> ops = getProgramOps(source.getBody());
  for (Operation &op : llvm::make_pointee_range(ops))
    for (OpOperand &operand : op.getOpOperands()) {
      std::string from = getSourceName(operand.get()), to;
      if (isa<func::ReturnOp>(op))
        to = "output " + model.getOutputs()[operand.getOperandNumber()].name;
      else if (op.getNumResults())
        to = getSourceName(op.getResult(0));
      if (!from.empty() && !to.empty() && from != to)
        connect(from, to);
    }
}

void Picture::connectKernels() {
  ArrayRef<KernelInfo> kernels = model.getKernels();
  auto isWithin = [](int64_t index, const auto &list) {
    return static_cast<size_t>(index) < list.size();
  };
  for (const KernelInfo &kernel : kernels) {
    if (kernel.nodes.empty())
      continue;
    for (int64_t index : kernel.inputs)
      if (isWithin(index, model.getInputs()))
        connect("input " + model.getInputs()[index].name, kernel.nodes.front());
    for (int64_t index : kernel.producers)
      if (isWithin(index, kernels) && !kernels[index].nodes.empty())
        connect(kernels[index].nodes.back(), kernel.nodes.front());
    for (int64_t index : kernel.outputs)
      if (isWithin(index, model.getOutputs()))
        connect(kernel.nodes.back(),
                "output " + model.getOutputs()[index].name);
  }
}

void fuse::printGraphviz(raw_ostream &os, const Model &model,
                         func::FuncOp source) {
  os << "digraph model {\n  graph [style=rounded, color=steelblue];\n"
        "  node [shape=box];\n";
  Picture picture(os, model);
  picture.drawKernels();
  if (source)
    picture.connectNodes(source);
  else
    picture.connectKernels();
  os << "}\n";
}
