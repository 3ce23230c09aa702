// RUN: fuse-opt %s --fuse-link-graphs --split-input-file --verify-diagnostics | FileCheck %s --implicit-check-not=fuse.graphs

func.func private @g(tensor<?xf32>) -> tensor<?xf32>

// The host may have any name that the graphs use.
func.func private @erf(f64) -> f64
func.func private @fuse.fuse_g_run()

// CHECK-LABEL: func.func @host(
// CHECK-NEXT: %[[IN:.*]] = bufferization.to_buffer %arg0 read_only
// CHECK-NEXT: %[[SIZE:.*]] = call @g_sizes(%[[IN]])
// CHECK-NEXT: %[[OUT:.*]] = memref.alloc(%[[SIZE]])
// CHECK-NEXT: call @g(%[[IN]], %[[OUT]])
// CHECK-NEXT: bufferization.to_tensor %[[OUT]] restrict writable
func.func @host(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = call @g(%x) : (tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK: llvm.func @"\01erf"
// CHECK: llvm.func internal @fuse.fuse_g_plan{{.*}}target_cpu
// CHECK: llvm.func internal @[[RUN_:fuse.fuse_g_run_[0-9]+]]
// CHECK: llvm.call @"\01erf"
// CHECK: llvm.mlir.global private constant @{{.*}}(dense<[1, 2, 3]> : tensor<3xi8>)
// CHECK: llvm.mlir.global internal @fuse.g()
// CHECK: llvm.mlir.addressof @[[RUN_]]
// CHECK: llvm.call @fuseRunGraph
// CHECK: llvm.call @fusePlanGraph
// CHECK: llvm.call @fuseReleaseGraph
// CHECK: llvm.mlir.global_dtors
module @fuse.graphs attributes {fuse.entries = [#fexec.entry<name = "g",
    inputs = [#fexec.port<name = "x", type = tensor<?xf32>>],
    outputs = [#fexec.port<name = "y", type = tensor<?xf32>>],
    weights = <bytes = 64, copies = [dense<[1, 2, 3]> : tensor<3xi8>], copy_offsets = [0]>>]} {
  llvm.func @erf(f64) -> f64
  llvm.func @fuse_g_plan(%call: !llvm.ptr) -> i32 {
    %ok = llvm.mlir.zero : i32
    llvm.return %ok : i32
  }
  llvm.func @fuse_g_run(%call: !llvm.ptr) -> i32 {
    %x = llvm.mlir.zero : f64
    %y = llvm.call @erf(%x) : (f64) -> f64
    %ok = llvm.mlir.zero : i32
    llvm.return %ok : i32
  }
}

// -----

module {
  module @fuse.graphs {}
}

// -----

module {
  module @fuse.graphs {
    // expected-error @below {{is not lowered yet}}
    func.func @g() { return }
  }
}

// -----

// expected-error @below {{@g no longer declares its graph}}
func.func private @g(memref<4xf32>)
module @fuse.graphs attributes {fuse.entries = [#fexec.entry<name = "g",
    inputs = [#fexec.port<name = "x", type = tensor<4xf32>>], weights = <bytes = 0>>]} {
  llvm.func @fuse_g_plan() { llvm.return }
}

// -----

// expected-error @below {{the graphs have no code for @g}}
func.func private @g()
module @fuse.graphs attributes {fuse.entries = [#fexec.entry<name = "g", weights = <bytes = 0>>]} {
  llvm.func @fuse_g_plan() { llvm.return }
}

// -----

// expected-error @below {{abi=memref needs the name @fuseLaunch}}
func.func private @fuseLaunch()
module @fuse.graphs {
  llvm.func @fuseLaunch()
  llvm.func @fuse_g_plan() { llvm.return }
}
