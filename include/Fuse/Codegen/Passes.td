// The passes that turn linalg kernels into vector loops over planned memory, in
// the order in which they run.

#ifndef FUSE_CODEGEN_PASSES_TD
#define FUSE_CODEGEN_PASSES_TD

include "mlir/Pass/PassBase.td"

def SelectStrategy : Pass<"fuse-select-strategy", "::mlir::func::FuncOp"> {
  let summary = "Decides how each kernel runs on the target";
  let description = [{
    Makes every decision about micro-kernels, packing, tiles, blocks and
    prefetching, and records it as the kernel's `ftensor.strategy`. It changes
    nothing else. A kernel that has a strategy keeps it, or is refused if that
    names an instruction which the target lacks.
  }];
  let options = [
    Option<"vectorize", "vectorize", "bool", "true",
           "Without it, kernels are scalar loops">,
    Option<"bf16", "bf16", "bool", "false",
           "Round the factors of f32 products to bf16, if that is faster">,
    Option<"int8", "int8", "bool", "false",
           "Quantize the input of each product whose weights are quantized in blocks">
  ];
  let dependentDialects = ["::mlir::ftensor::FTensorDialect"];
}

def TileAndFuse : Pass<"fuse-tile-and-fuse", "::mlir::func::FuncOp"> {
  let summary = "Applies the levels of each op's schedule";
  let description = [{
    Tiles from the outermost level inwards, and fuses each producer into its
    consumer's loops for as many levels as its schedule says. A temporary that
    held a whole tensor ends up holding one tile.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::ftensor::FTensorDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def Scalarize : Pass<"fuse-scalarize", "::mlir::func::FuncOp"> {
  let summary = "Turns tiles of one element into scalar arithmetic";
  let description = [{
    The counterpart of `fuse-vectorize` for `vectorize=false`. A temporary that
    tile-and-fuse shrank to one element becomes a scalar, and an `iter_args` value
    where a loop accumulates it, so that no buffer is left of it.
  }];
  let dependentDialects = ["::mlir::bufferization::BufferizationDialect"];
}

def Vectorize : Pass<"fuse-vectorize", "::mlir::func::FuncOp"> {
  let summary = "Vectorizes tiles, and keeps their sums in registers";
  let description = [{
    A tile with a dynamic size is masked. Accumulators are hoisted out of their
    loops while they are still tensors, where that needs no alias analysis.
  }];
  let dependentDialects = [
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::ub::UBDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def Bufferize : Pass<"fuse-bufferize", "::mlir::ModuleOp"> {
  let summary = "Runs one-shot bufferization across the calls of kernels";
  let dependentDialects = [
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::memref::MemRefDialect"
  ];
}

def GatherRanges : Pass<"fuse-gather-ranges", "::mlir::func::FuncOp"> {
  let summary = "Takes a result's minimum and maximum as its tiles are stored";
  let description = [{
    Replaces each `ftensor.range` of a bufferized kernel. A task keeps the
    extremes of what it stores in registers, and merges them atomically at its
    end. Where `scf.if` chooses among strategies, each has tasks of its own.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def RedirectStores : Pass<"fuse-redirect-stores", "::mlir::func::FuncOp"> {
  let summary = "Stores a result's tiles inside the tensor that it is inserted in";
  let description = [{
    Replaces each `ftensor.insert` of a bufferized kernel. Each store of its
    source finds its place in the destination from its position in the source. A
    vector whose lanes are no neighbours there is stored lane by lane. The
    source's own buffer is written only if the kernel reads it back.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def PrefetchTiles : Pass<"fuse-prefetch-tiles", "::mlir::func::FuncOp"> {
  let summary = "Prefetches the tiles that are read or written beside a product";
  let description = [{
    A tile of a wide tensor is a few short runs, which the hardware does not
    foresee, and whose misses an epilogue would wait for one by one. They are
    requested together before a product whose `ftensor.inner_loop` has
    `prefetch_operands`, and arrive while it runs.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def LowerContractions : Pass<"fuse-lower-contractions", "::mlir::func::FuncOp"> {
  let summary = "Turns each register tile's `vector.contract` into micro-kernels";
  let description = [{
    Follows its `ftensor.inner_loop`: unrolls the loop around it, and prefetches
    the next block of packed weights, which would otherwise arrive from memory
    while the tile waits. Tiles of one or two rows get neither.

    Where the target lacks the instruction, or what is left of a tile is too small
    for it, the micro-kernel becomes the arithmetic that defines it.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::ftensor::FTensorDialect",
    "::mlir::LLVM::LLVMDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::ub::UBDialect"
  ];
}

def LowerVectors : Pass<"fuse-lower-vectors", "::mlir::func::FuncOp"> {
  let summary = "Reduces vector ops to one dimension";
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::ub::UBDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def ExpandMath : Pass<"fuse-expand-math", "::mlir::func::FuncOp"> {
  let summary = "Turns the C library's functions on f32 into arithmetic";
  let description = [{
    docs/numerics.md lists the functions and their bounds. Other functions, and
    all on f64, go to the C library.
  }];
  let dependentDialects = [
    "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
}

#endif // FUSE_CODEGEN_PASSES_TD
