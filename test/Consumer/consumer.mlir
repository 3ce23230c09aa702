// The project in this folder builds against a Fuse that was installed and moved.
// UNSUPPORTED: sanitizers

// RUN: rm -rf %t
// RUN: %cmake --install %fuse_build --prefix %t/installed
// RUN: mv %t/installed %t/moved
// RUN: not grep -rIF -e %fuse_source -e %fuse_build %t/moved
// RUN: %cmake -S %S -B %t/build %toolchain -DCMAKE_PREFIX_PATH=%t/moved
// RUN: %cmake --build %t/build --verbose > %t/commands

// The passes need neither oneDNN nor OpenMP, to link or to load.
// RUN: FileCheck %s --check-prefix=LINK --implicit-check-not='{{dnnl|gomp|FuseRuntime}}' < %t/commands
// RUN: ldd %t/build/toy-opt | not grep -E 'libdnnl|libg?omp'
// RUN: grep -v toy.print %s | not %t/build/toy-opt --toy-pipeline --fuse-transformer-pipeline=offload=all 2>&1 \
// RUN:   | FileCheck %s --check-prefix=BACKEND
// LINK: libFusePipelines.a
// BACKEND: offload=all needs a backend

// Fuse's stages, and one family of its rules in the project's own pass.
// RUN: %t/build/toy-opt %s --toy-pipeline | FileCheck %s
// RUN: %t/build/toy-opt %s --toy-rewrite=families=layer_norm | FileCheck %s --check-prefix=RULE
// RUN: %t/build/toy-opt %s --toy-pipeline=disable=epilogue,prologue -o %t/unfused.mlir
// RUN: FileCheck %s --check-prefix=UNFUSED < %t/unfused.mlir
// RUN: %t/build/toy-opt %t/unfused.mlir --toy-rewrite=families=epilogue | FileCheck %s

// The moved tools run what it compiles, and both still compile a user's PDLL.
// RUN: grep -v toy.print %s | %t/build/toy-opt --toy-pipeline --fuse-transformer-pipeline \
// RUN:   | %t/moved/bin/fuse-run - --shape=arg0:3x20 --report | FileCheck %s --check-prefix=RAN
// DEFINE: %{rule} = %fuse_source/examples/tutorial/multiply_add.mlir \
// DEFINE:   --fgraph-recompose='disable=multiply_add rules=%fuse_source/examples/tutorial/multiply_add.pdll'
// RUN: %t/build/toy-opt %{rule} | FileCheck %s --check-prefix=PDLL
// RUN: %t/moved/bin/fuse-opt %{rule} | FileCheck %s --check-prefix=PDLL

// The same project takes Fuse as a subdirectory.
// RUN: %cmake -S %S -B %t/nested %toolchain -DFUSE_SOURCE=%fuse_source -DFUSE_ENABLE_ONEDNN=OFF

// CHECK:      toy.print %arg0
// CHECK-NOT:  ftensor.kernel
// CHECK:      ftensor.kernel layer_norm
// CHECK-NOT:  ftensor.kernel
// CHECK:        fgraph.tanh
// CHECK-NOT:  ftensor.kernel
// CHECK:      return

// RULE:       %[[NORM:.*]] = fgraph.layer_norm %arg0 axis 1 epsilon 2.500000e-01
// RULE-NEXT:  fgraph.tanh %[[NORM]]

// UNFUSED-COUNT-2: ftensor.kernel
// RAN:  0 layer_norm generated
// RAN:  kernels: 1,
// PDLL: fgraph.fma
func.func @main(%x: tensor<?x20xf32>) -> tensor<?x20xf32> {
  toy.print %x : tensor<?x20xf32>
  %mean = toy.mean %x [1] : tensor<?x20xf32> -> tensor<?x1xf32>
  %centred = tosa.sub %x, %mean : (tensor<?x20xf32>, tensor<?x1xf32>) -> tensor<?x20xf32>
  %squares = arith.mulf %centred, %centred : tensor<?x20xf32>
  %variance = toy.mean %squares [1] : tensor<?x20xf32> -> tensor<?x1xf32>
  %epsilon = fgraph.constant dense<0.25> : tensor<f32>
  %padded = fgraph.add %variance, %epsilon : (tensor<?x1xf32>, tensor<f32>) -> tensor<?x1xf32>
  %norm = toy.over_root %centred, %padded : tensor<?x20xf32>, tensor<?x1xf32>
  %y = math.tanh %norm : tensor<?x20xf32>
  return %y : tensor<?x20xf32>
}
