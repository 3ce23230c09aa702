// The way from a graph to the LLVM dialect, in named stages.

#ifndef FUSE_PIPELINES_PIPELINES_H
#define FUSE_PIPELINES_PIPELINES_H

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassOptions.h"

namespace mlir::fuse {

enum class Stage : uint8_t {
  Normalize,
  Fuse,
  Partition,
  Strategy,
  Linalg,
  Tile,
  Vectorize,
  Bufferize,
  LLVM,
};

enum class Abi : uint8_t { Fuse, MemRef };

enum class Offload : uint8_t { Auto, None, All };

enum class Padding : uint8_t { Keep, Zero };

enum class Precision : uint8_t { Model, BF16, Int8 };

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<Stage> stopAfter{
      *this, "stop-after", llvm::cl::desc("The last stage to run"),
      llvm::cl::init(Stage::LLVM),
      llvm::cl::values(
          clEnumValN(Stage::Normalize, "normalize", "Composite graph ops"),
          clEnumValN(Stage::Fuse, "fuse", "Fused kernels"),
          clEnumValN(Stage::Partition, "partition", "Kernels with a backend"),
          clEnumValN(Stage::Strategy, "strategy", "Kernels with a plan"),
          clEnumValN(Stage::Linalg, "linalg", "A linalg function per kernel"),
          clEnumValN(Stage::Tile, "tile", "Loops over tiles"),
          clEnumValN(Stage::Vectorize, "vectorize", "Vectors"),
          clEnumValN(Stage::Bufferize, "bufferize", "Planned memory"),
          clEnumValN(Stage::LLVM, "llvm", "The LLVM dialect"))};
  Option<Abi> abi{
      *this, "abi", llvm::cl::desc("How the module's functions are called"),
      llvm::cl::init(Abi::Fuse),
      llvm::cl::values(
          clEnumValN(Abi::Fuse, "fuse", "Each public one through a FuseCall"),
          clEnumValN(Abi::MemRef, "memref",
                     "As upstream lowers them; Fuse compiles parts in place"))};
  Option<std::string> slice{
      *this, "slice",
      llvm::cl::desc("The wanted parts of outputs, such as logits[:,-1:]")};
  Option<Padding> padding{
      *this, "padding", llvm::cl::desc("What masked positions are in outputs"),
      llvm::cl::init(Padding::Keep),
      llvm::cl::values(
          clEnumValN(Padding::Keep, "keep", "What the graph computes"),
          clEnumValN(Padding::Zero, "zero", "0, and they are not computed"))};
  Option<Offload> offload{
      *this, "offload", llvm::cl::desc("Which kernels go to a library"),
      llvm::cl::init(Offload::Auto),
      llvm::cl::values(
          clEnumValN(Offload::Auto, "auto", "Those that it runs faster"),
          clEnumValN(Offload::None, "none", "None"),
          clEnumValN(Offload::All, "all", "All that it can run"))};
  Option<bool> tune{
      *this, "tune",
      llvm::cl::desc("With offload=auto, time kernels instead of estimating"),
      llvm::cl::init(false)};
  Option<std::string> tuneFile{
      *this, "tune-file",
      llvm::cl::desc("Where the times are kept; by default the user's cache")};
  Option<std::string> target{
      *this, "target", llvm::cl::desc("An LLVM triple; by default the host's")};
  Option<std::string> cpu{*this, "cpu",
                          llvm::cl::desc("native, or an LLVM CPU name"),
                          llvm::cl::init("native")};
  Option<Precision> precision{
      *this, "precision", llvm::cl::desc("The precision of arithmetic"),
      llvm::cl::init(Precision::Model),
      llvm::cl::values(
          clEnumValN(Precision::Model, "model", "What the model says"),
          clEnumValN(Precision::BF16, "bf16",
                     "bf16 factors in products, where that is faster"),
          clEnumValN(Precision::Int8, "int8",
                     "int8 inputs for weights that are quantized in blocks"))};
  Option<bool> fusion{*this, "fusion",
                      llvm::cl::desc("Without it, each op is a kernel"),
                      llvm::cl::init(true)};
  Option<bool> vectorize{*this, "vectorize",
                         llvm::cl::desc("Without it, kernels are scalar loops"),
                         llvm::cl::init(true)};
  Option<unsigned> threads{
      *this, "threads",
      llvm::cl::desc("How many threads run the model; 0 is all cores"),
      llvm::cl::init(0)};
  Option<std::string> rules{
      *this, "rules", llvm::cl::desc("A PDLL or PDL file of further rules")};
  ListOption<std::string> disable{
      *this, "disable", llvm::cl::desc("Families of rules to switch off")};
  ListOption<std::string> carry{
      *this, "carry",
      llvm::cl::desc("What a state carries: auto, or OUTPUT=INPUT")};
};

/// Adds one stage to a manager of modules. It records itself in `fuse.stage`,
/// and does nothing to a module that has been through it already.
void buildStage(OpPassManager &manager, Stage stage,
                const PipelineOptions &options);

/// Adds the stages up to `options.stopAfter`.
void buildTransformerPipeline(OpPassManager &manager,
                              const PipelineOptions &options);

} // namespace mlir::fuse

#endif // FUSE_PIPELINES_PIPELINES_H
