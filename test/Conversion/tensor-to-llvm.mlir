// RUN: fuse-opt %s --split-input-file --verify-diagnostics --fuse-tensor-to-llvm | FileCheck %s

// CHECK-LABEL: llvm.func internal @copy(%arg0: !llvm.ptr {llvm.noalias}, %arg1: i64,
// CHECK-LABEL: llvm.func internal @copy_task(%arg0: !llvm.ptr, %arg1: i64, %arg2: !llvm.ptr) -> !llvm.ptr
// CHECK:       llvm.mlir.global private constant @{{.*}}("dimension 0 of 'x' is negative or too large\00")
// CHECK-LABEL: llvm.func @fuse_main_run(%arg0: !llvm.ptr) -> i32
// CHECK-NOT:     fexec.
// CHECK:         %[[TASK:.*]] = llvm.mlir.addressof @copy_task
// CHECK:         llvm.call @fuseLaunch(%arg0, %{{.*}}, %[[TASK]],
// CHECK:         llvm.call @libraryRun(
func.func private @declared(i64)
func.func private @copy(%x: memref<?xf32>, %task: index, %scratch: memref<?xi8>) attributes {fexec.task} {
  return
}
func.func @main(%x: memref<?xf32> {fuse.name = "x"}) attributes {fexec.entry} {
  %n = arith.constant 1 : index
  %workspace = fexec.workspace %n scratch %n : memref<?xi8>
  fexec.launch @copy(%x) tasks %n scratch %n flops %n bytes %n : memref<?xf32>
  fexec.invoke plan "libraryPlan" run "libraryRun" (%x) : memref<?xf32>
  return
}

// -----

// expected-error @below {{has no memory plan: run fuse-plan-memory first}}
func.func @main() attributes {fexec.entry} {
  return
}

// -----

// expected-error @below {{is no task yet: run fuse-outline-tasks first}}
func.func private @kernel() attributes {fexec.kernel = #fexec.work<() -> (0, 0)>} {
  return
}

// -----

// expected-error @below {{the ABI passes only row-major memrefs}}
func.func @main(%x: tensor<f32>) attributes {fexec.entry} {
  return
}

// -----

// `plan` ends where data is first read, and `run` gives its heap back on every path.
// CHECK-LABEL: llvm.func @fuse_late_plan
// CHECK-NOT:     llvm.call
// CHECK:         llvm.mlir.constant(-1 : i64)
// CHECK-NOT:     llvm.call
// CHECK-LABEL: llvm.func @fuse_late_run
// CHECK:         llvm.call @fuseReserve
// CHECK:         llvm.call @fuseHandOver
// CHECK-COUNT-4: llvm.call @fuseReturnHeap
func.func @late(%count: memref<i64>) attributes {fexec.entry} {
  %zero = arith.constant 0 : index
  %workspace = fexec.workspace %zero scratch %zero : memref<?xi8>
  %loaded = memref.load %count[] : memref<i64>
  %n = arith.index_cast %loaded : i64 to index
  cf.br ^next
^next:
  %memory = fexec.reserve %n in 0 : memref<?xi8>
  fexec.hand_over 0 from 0 [%n]
  return
}

// -----

func.func @main() attributes {fexec.entry} {
  %n = arith.constant 0 : index
  %workspace = fexec.workspace %n scratch %n : memref<?xi8>
  cf.br ^next
^next:
  // expected-error @below {{follows a branch or a use of memory}}
  %output = fexec.output 0 [] : memref<?xi8>
  return
}

// -----

func.func @main() attributes {fexec.entry} {
  %n = arith.constant 0 : index
  // expected-error @below {{precedes the workspace}}
  fexec.invoke plan "p" run "r" (%n) : index
  %workspace = fexec.workspace %n scratch %n : memref<?xi8>
  return
}

// -----

func.func @main() attributes {fexec.entry} {
  %n = arith.constant 0 : index
  %workspace = fexec.workspace %n scratch %n : memref<?xi8>
  // expected-error @below {{repeats an output, or leaves one out}}
  %output = fexec.output 1 [] : memref<?xi8>
  return
}

// -----

// expected-error @below {{the ABI needs the name @fuse_main_run}}
func.func private @fuse_main_run()
func.func @main() attributes {fexec.entry} {
  %n = arith.constant 0 : index
  %workspace = fexec.workspace %n scratch %n : memref<?xi8>
  return
}
