// Compiles a model, runs it, and reports on, checks and times it.

#include "../CompileFlags.h"
#include "../InitTool.h"
#include "Fuse/Deploy/Folder.h"
#include "Fuse/Execution/InputFiles.h"
#include "Fuse/Execution/Report.h"
#include "Fuse/Execution/State.h"
#include "Fuse/Execution/Verify.h"
#include "Fuse/Support/OutputFiles.h"
#include "Inputs.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <chrono>

using namespace mlir;
using namespace mlir::fuse;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;
using llvm::outs;
namespace cl = llvm::cl;

namespace {
enum class ReportFormat : uint8_t { None, Text, JSON, Dot };

struct Flags {
  Flags() { compile.add("dump-object", "file", "Also write the object code"); }

  cl::OptionCategory category{"fuse-run options"};
  cl::cat ours{category};
  cl::opt<std::string> model{
      cl::Positional, cl::desc("<model.onnx | in.mlir | compiled folder>"),
      cl::init("-"), ours};
  cl::list<std::string> inputs{
      "input", cl::value_desc("NAME=x.npy"), ours,
      cl::desc("An input; without any, all are random")};
  cl::opt<bool> randomRest{"random-rest", ours,
                           cl::desc("Make the inputs not given random")};
  cl::opt<uint64_t> seed{"seed", ours, cl::desc("The seed of random inputs")};
  cl::opt<bool> dynamic{
      "dynamic", ours,
      cl::desc("Let --shape size random inputs without fixing the model's")};
  cl::opt<std::string> output{"output", cl::value_desc("folder"), ours,
                              cl::desc("Write each output as NAME.npy")};
  cl::opt<ReportFormat> report{
      "report",
      cl::desc("List the kernels and the near misses"),
      cl::ValueOptional,
      cl::init(ReportFormat::None),
      cl::values(clEnumValN(ReportFormat::Text, "", "As a table"),
                 clEnumValN(ReportFormat::JSON, "json", "As JSON"),
                 clEnumValN(ReportFormat::Dot, "dot", "For Graphviz")),
      ours};
  cl::opt<bool> verify{"verify", ours,
                       cl::desc("Compare with the unfused scalar form")};
  cl::opt<double> tolerance{
      "tolerance", ours,
      cl::desc("The error that --verify allows, relative to the magnitude")};
  cl::opt<bool> bench{"bench", ours, cl::desc("Time whole calls")};
  cl::opt<bool> profile{"profile", ours, cl::desc("Time each kernel")};
  cl::opt<double> seconds{"seconds", cl::init(1), ours,
                          cl::desc("How long --bench and --profile measure")};
  cl::opt<bool> perfMap{"perf-map", ours,
                        cl::desc("Tell perf the names of the kernels")};
  cl::opt<bool> mapWeights{
      "map-weights", ours,
      cl::desc("Share a compiled folder's weights with other processes")};
  CompileFlags compile{category};
};

class Stopwatch {
public:
  double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

/// A model with the tensors of a call that succeeded.
struct Session {
  /// Calls for about `seconds`, and returns the times in ascending order.
  Expected<std::vector<double>> repeat(double seconds,
                                       FuseKernelProfile *profile) const;

  /// Has a state hold the carried inputs, if it can be cut back after each
  /// call.
  Error useState();
  Error call(FuseKernelProfile *profile) const;

  const Model &model;
  SmallVector<TensorRef> inputs, outputs;
  std::unique_ptr<State> state = nullptr;
};
} // namespace

Error Session::useState() {
  ArrayRef<Carried> carried = model.getCarried();
  if (carried.empty() || llvm::any_of(carried, [](const Carried &each) {
        return each.kind != FUSE_CARRY_APPENDED;
      }))
    return Error::success();
  if (Error error = State::start(model).moveInto(state))
    return error;
  for (const Carried &each : carried) {
    if (Error error = state->set(model.getInputs()[each.input].name,
                                 std::exchange(inputs[each.input], {})))
      return error;
    outputs[each.output] = {};
  }
  for (SmallVector<TensorRef> *tensors : {&inputs, &outputs})
    llvm::erase_if(*tensors,
                   [](const TensorRef &tensor) { return tensor.type.empty(); });
  return Error::success();
}

Error Session::call(FuseKernelProfile *profile) const {
  if (!state)
    return model.run(inputs, outputs, profile);
  int64_t length = state->getLength();
  if (Error error = state->run(inputs, outputs, profile))
    return error;
  return state->truncate(length);
}

Expected<std::vector<double>>
Session::repeat(double seconds, FuseKernelProfile *profile) const {
  for (Stopwatch warmUp; warmUp.seconds() < seconds / 5;)
    if (Error error = call(nullptr))
      return error;
  std::vector<double> times;
  for (Stopwatch total; times.size() < 3 || total.seconds() < seconds;) {
    Stopwatch one;
    if (Error error = call(profile))
      return error;
    times.push_back(one.seconds());
  }
  llvm::sort(times);
  return times;
}

static void printOutputs(raw_ostream &os, ArrayRef<Port> ports,
                         ArrayRef<Tensor> tensors) {
  static constexpr int64_t kShown = 8;
  for (auto [port, tensor] : llvm::zip_equal(ports, tensors)) {
    os << port.name << ": " << tensor.type->name << formatShape(tensor.shape);
    int64_t count = tensor.getNumElements();
    for (int64_t index : llvm::seq(std::min(count, kShown)))
      os << (index ? " " : " = ") << llvm::format("%g", tensor.get(index));
    os << (count > kShown ? " ...\n" : "\n");
  }
}

static Error writeOutputs(StringRef folder, ArrayRef<Port> ports,
                          ArrayRef<Tensor> tensors, const InputFiles &inputs) {
  if (std::error_code code = llvm::sys::fs::create_directories(folder))
    return llvm::createFileError(folder, code);
  OutputFiles files;
  llvm::StringSet<> used;
  for (size_t index : llvm::seq(ports.size())) {
    // A name from the model must not lead out of the folder.
    std::string name = ports[index].name;
    std::replace_if(
        name.begin(), name.end(), [](char c) { return c == '/' || c == '\0'; },
        '_');
    while (!used.insert(name).second)
      name += '_';
    std::string path = (folder + "/" + name + ".npy").str();
    if (Error error = inputs.checkOutputs(path))
      return error;
    if (Error error = files.add(
            path, [&](raw_ostream &os) { tensors[index].writeNpy(os); }))
      return error;
  }
  return files.commit();
}

static Error report(ReportFormat format, const Model &model,
                    const Source &source, const CompileOptions &options) {
  if (format == ReportFormat::Text) {
    printReport(outs(), model);
  } else if (format == ReportFormat::JSON) {
    printReportJSON(outs(), model);
  } else if (format == ReportFormat::Dot) {
    Compiler compiler;
    Expected<OwningOpRef<ModuleOp>> module = compiler.load(source, options);
    if (!module)
      return module.takeError();
    printGraphviz(outs(), model, getSourceGraph(**module, options));
  }
  return Error::success();
}

static Error measure(raw_ostream &os, const Session &session,
                     const Flags &flags, double compileSeconds) {
  const Model &model = session.model;
  if (flags.profile) {
    std::vector<FuseKernelProfile> profile(model.getKernels().size());
    Expected<std::vector<double>> times =
        session.repeat(flags.seconds, profile.data());
    if (!times)
      return times.takeError();
    printProfile(os, model, profile, static_cast<int64_t>(times->size()));
  }
  if (flags.bench) {
    Expected<std::vector<double>> times =
        session.repeat(flags.seconds, nullptr);
    if (!times)
      return times.takeError();
    os << formatv("median {0:F4} ms, fastest {1:F4} ms, over {2} calls on {3} "
                  "threads; compiled in {4:F2} s\n",
                  1e3 * (*times)[times->size() / 2], 1e3 * times->front(),
                  times->size(), model.getThreads(), compileSeconds);
  }
  return Error::success();
}

static bool isFolder(StringRef path) {
  return path != "-" && llvm::sys::fs::is_directory(path);
}

static Expected<InputFiles> findInputFiles(const Flags &flags,
                                           const Source &source,
                                           const CompileOptions &options) {
  InputFiles files;
  if (isFolder(flags.model)) {
    Expected<std::string> name = findModel(flags.model);
    if (!name)
      return name.takeError();
    for (const std::string &path : listModelFiles(flags.model, *name))
      files.add(path);
  } else if (llvm::sys::fs::exists(flags.output)) {
    // Only the module knows where its weights are.
    Compiler compiler;
    Expected<OwningOpRef<ModuleOp>> module = compiler.load(source, options);
    if (!module)
      return module.takeError();
    files = InputFiles(source, options, **module);
  }
  for (StringRef input : flags.inputs)
    files.add(input.split('=').second);
  return files;
}

static Expected<std::unique_ptr<Model>>
loadFolder(const Flags &flags, const CompileOptions &options) {
  if (flags.verify || flags.report == ReportFormat::Dot)
    return llvm::createStringError("--verify and --report=dot take a model's "
                                   "source, not a compiled folder");
  for (StringRef name : flags.compile.getGiven())
    if (name != "threads" && name != "progress" &&
        !(name == "shape" && flags.dynamic))
      return llvm::createStringError(
          "'" + flags.model +
          "' is a folder, and a compiled model has no option '" + name + "'");
  Expected<Program> program = loadProgram(flags.model, "", flags.mapWeights);
  if (!program)
    return llvm::createStringError("a folder must hold a compiled model: " +
                                   llvm::toString(program.takeError()));
  return Model::load(std::move(*program), options);
}

static Error run(const Flags &flags) {
  Expected<CompileOptions> options = flags.compile.get();
  if (!options)
    return options.takeError();
  options->perfMap = flags.perfMap;
  ImportOptions shapes = options->import;
  if (flags.dynamic)
    options->import.shapes.clear();
  bool isCompiled = isFolder(flags.model);
  if (flags.mapWeights && !isCompiled)
    return llvm::createStringError(
        "--map-weights takes a folder that fuse-compile wrote");
  Expected<Source> source =
      isCompiled ? Source{flags.model, nullptr} : Source::open(flags.model);
  if (!source)
    return source.takeError();
  Expected<InputFiles> inputFiles = findInputFiles(flags, *source, *options);
  if (!inputFiles)
    return inputFiles.takeError();
  if (Error error = inputFiles->checkOutputs(options->dumpObject))
    return error;

  Stopwatch compiling;
  Expected<std::unique_ptr<Model>> compiled =
      isCompiled ? loadFolder(flags, *options)
                 : Model::compile(*source, *options);
  if (!compiled)
    return compiled.takeError();
  double compileSeconds = compiling.seconds();
  const Model &model = **compiled;
  if (!model.getStoppedIR().empty()) {
    if (flags.verify || flags.bench || flags.profile || !flags.output.empty())
      return model.plan({}).takeError();
    if (flags.report == ReportFormat::None)
      outs() << model.getStoppedIR() << '\n';
    return report(flags.report, model, *source, *options);
  }

  Expected<std::vector<Tensor>> inputs =
      makeInputs(model, flags.inputs, shapes, flags.randomRest, flags.seed);
  if (!inputs)
    return inputs.takeError();
  Expected<std::vector<Tensor>> outputs = model.run(getRefs(*inputs));
  if (!outputs)
    return outputs.takeError();
  Session session{model, getRefs(*inputs), getRefs(*outputs)};

  // A report for programs has the standard output to itself.
  bool forPrograms =
      flags.report == ReportFormat::JSON || flags.report == ReportFormat::Dot;
  raw_ostream &os = forPrograms ? llvm::errs() : outs();
  if (Error error = report(flags.report, model, *source, *options))
    return error;
  if (!forPrograms)
    printOutputs(os, model.getOutputs(), *outputs);

  if (flags.verify) {
    std::optional<double> tolerance;
    if (flags.tolerance.getNumOccurrences())
      tolerance = flags.tolerance;
    Expected<double> error =
        verifyModel(model, *source, *options, session.inputs, tolerance);
    if (!error)
      return error.takeError();
    os << formatv("verified against the unfused scalar form: error {0:e1}\n",
                  *error);
  }
  if (!flags.output.empty())
    if (Error error = writeOutputs(flags.output, model.getOutputs(), *outputs,
                                   *inputFiles))
      return error;
  if (Error error = session.useState())
    return error;
  return measure(os, session, flags, compileSeconds);
}

int main(int argc, char **argv) {
  InitTool init(argc, argv);
  Flags flags;
  cl::HideUnrelatedOptions(flags.category);
  cl::ParseCommandLineOptions(argc, argv, "Compiles a model and runs it\n");
  return finishTool("fuse-run", run(flags));
}
