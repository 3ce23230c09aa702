// A module that follows docs/abi.md by hand, so that execution is tested apart
// from the pipeline: y[i] = table[x[i]], with a task for each element.

// RUN: rm -rf %t && mkdir %t
// RUN: python -c "import numpy; numpy.save('%t/x.npy', [2, 0, 1, 2]); numpy.save('%t/far.npy', [1, 3])"
// RUN: fuse-run %s --input=x=%t/x.npy --report | FileCheck %s
// CHECK: 0 gather generated 16 B lookup
// CHECK: missed gelu at erf: the divisor is 2
// CHECK: y: float32[4] = 30 10 20 30

// RUN: fuse-opt %s --emit-bytecode | fuse-run --input=x=%t/x.npy | FileCheck %s --check-prefix=BYTECODE
// BYTECODE: y: float32[4] = 30 10 20 30

// RUN: not fuse-run %s --input=x=%t/far.npy --output=%t/out 2>&1 | FileCheck %s --check-prefix=RANGE
// RUN: not ls %t/out
// RANGE: error: out of range

// RUN: sed 's/copy_offsets = \[0/copy_offsets = [4/' %s | not fuse-run 2>&1 | FileCheck %s --check-prefix=OFFSET
// OFFSET: the manifest puts a constant at 4, which is outside the weights

// RUN: sed 's/@fuseLaunch/@nowhere/' %s | not fuse-run 2>&1 | FileCheck %s --check-prefix=LINK
// LINK: cannot link the generated code: {{.*}}nowhere

// RUN: sed 's/cpu = "native"/cpu = "native", triple = "aarch64-linux-gnu"/' %s | not fuse-run 2>&1 | FileCheck %s --check-prefix=FOREIGN
// FOREIGN: code for aarch64-unknown-linux-gnu cannot run on

// No CPU has both Intel's AMX and AMD's XOP.
// RUN: %if x86 %{ sed 's/cpu = "native"/cpu = "x86-64", features = "+amx-tile,+xop"/' %s | not fuse-run 2>&1 | FileCheck %s --check-prefix=LACKS %}
// LACKS: code for the cpu 'x86-64' cannot run on this one, which lacks {{amx-tile|xop}}

// RUN: not fuse-run %s --verify 2>&1 | FileCheck %s --check-prefix=VERIFY
// VERIFY: it has been through the pipeline, so its unfused form is gone

module attributes {
  fuse.stage = "llvm",
  fuse.target = #fexec.target<cpu = "native">,
  fuse.entries = [#fexec.entry<name = "main",
    inputs = [#fexec.port<name = "x", type = tensor<?xi64>, dims = ["n"]>],
    outputs = [#fexec.port<name = "y", type = tensor<?xf32>>],
    kernels = [#fexec.kernel<kind = "gather", backend = "generated", nodes = ["lookup"],
                             inputs = [0], outputs = [0], saved_bytes = 16>],
    weights = <bytes = 12, copies = [dense<[10.0, 20.0, 30.0]> : tensor<3xf32>],
               copy_offsets = [0]>>],
  fuse.missed = [#fuse.miss<rule = "gelu", node = "erf", reason = "the divisor is 2">]
} {
  llvm.mlir.global private constant @message("out of range\00")
  llvm.func @fuseLaunch(!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, i64, i64, i64, i64) -> i32

  llvm.func @lookup(%call: !llvm.ptr, %i: i64, %scratch: !llvm.ptr) -> !llvm.ptr {
    %inputsField = llvm.getelementptr %call[4] : (!llvm.ptr) -> !llvm.ptr, i64
    %inputs = llvm.load %inputsField : !llvm.ptr -> !llvm.ptr
    %x = llvm.load %inputs : !llvm.ptr -> !llvm.ptr
    %from = llvm.getelementptr %x[%i] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %index = llvm.load %from : !llvm.ptr -> i64
    %size = llvm.mlir.constant(3 : i64) : i64
    %inside = llvm.icmp "ult" %index, %size : i64
    llvm.cond_br %inside, ^copy, ^fail
  ^copy:
    %weightsField = llvm.getelementptr %call[6] : (!llvm.ptr) -> !llvm.ptr, i64
    %table = llvm.load %weightsField : !llvm.ptr -> !llvm.ptr
    %entry = llvm.getelementptr %table[%index] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %value = llvm.load %entry : !llvm.ptr -> f32
    %outputsField = llvm.getelementptr %call[5] : (!llvm.ptr) -> !llvm.ptr, i64
    %outputs = llvm.load %outputsField : !llvm.ptr -> !llvm.ptr
    %y = llvm.load %outputs : !llvm.ptr -> !llvm.ptr
    %to = llvm.getelementptr %y[%i] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    llvm.store %value, %to : f32, !llvm.ptr
    %null = llvm.mlir.zero : !llvm.ptr
    llvm.return %null : !llvm.ptr
  ^fail:
    %message = llvm.mlir.addressof @message : !llvm.ptr
    llvm.return %message : !llvm.ptr
  }

  llvm.func @fuse_main_plan(%call: !llvm.ptr) -> i32 {
    %inputDims = llvm.load %call : !llvm.ptr -> !llvm.ptr
    %n = llvm.load %inputDims : !llvm.ptr -> i64
    %outputDimsField = llvm.getelementptr %call[2] : (!llvm.ptr) -> !llvm.ptr, i64
    %outputDims = llvm.load %outputDimsField : !llvm.ptr -> !llvm.ptr
    llvm.store %n, %outputDims : i64, !llvm.ptr
    %workspaceField = llvm.getelementptr %call[3] : (!llvm.ptr) -> !llvm.ptr, i64
    %zero = llvm.mlir.constant(0 : i64) : i64
    llvm.store %zero, %workspaceField : i64, !llvm.ptr
    %ok = llvm.mlir.constant(0 : i32) : i32
    llvm.return %ok : i32
  }

  llvm.func @fuse_main_run(%call: !llvm.ptr) -> i32 {
    %inputDims = llvm.load %call : !llvm.ptr -> !llvm.ptr
    %n = llvm.load %inputDims : !llvm.ptr -> i64
    %zero = llvm.mlir.constant(0 : i64) : i64
    %twelve = llvm.mlir.constant(12 : i64) : i64
    %bytes = llvm.mul %n, %twelve : i64
    %task = llvm.mlir.addressof @lookup : !llvm.ptr
    %status = llvm.call @fuseLaunch(%call, %zero, %task, %call, %n, %zero, %zero, %bytes)
        : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, i64, i64, i64, i64) -> i32
    llvm.return %status : i32
  }
}
