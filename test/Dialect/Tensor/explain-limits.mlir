// RUN: fuse-opt %s --fuse-graph-to-tensor --ftensor-fuse-kernels -o %t
// RUN: FileCheck %s --implicit-check-not=ftensor.kernel < %t
// RUN: fuse-opt %t --ftensor-explain-limits | FileCheck %s --check-prefix=MISS
// RUN: fuse-opt %t --ftensor-explain-limits=disable=prologue | FileCheck %s --check-prefix=OFF

// MISS: [#fuse.miss<rule = "prologue", node = "{{[^"]*}}", reason = "the {{[0-9]+}} operations before it would be computed 2 times, which costs more than storing their result">]
// OFF-NOT: fuse.missed

!t = tensor<6x6xf32>

// CHECK-LABEL: @little_work_is_repeated
// CHECK: ftensor.kernel map
// CHECK-COUNT-2: fgraph.abs
func.func @little_work_is_repeated(%x: !t) -> !t {
  %0 = fgraph.abs %x : !t
  %1 = fgraph.transpose %0 [1, 0] : !t -> !t
  %2 = fgraph.sub %0, %1 : !t
  return %2 : !t
}

// The fifth step would repeat 30 operations.
// CHECK-LABEL: @more_is_stored
// CHECK-COUNT-2: ftensor.kernel map
func.func @more_is_stored(%x: !t) -> !t {
  %t0 = fgraph.transpose %x [1, 0] : !t -> !t
  %s0 = fgraph.sub %x, %t0 : !t
  %0 = fgraph.exp %s0 : !t
  %t1 = fgraph.transpose %0 [1, 0] : !t -> !t
  %s1 = fgraph.sub %0, %t1 : !t
  %1 = fgraph.exp %s1 : !t
  %t2 = fgraph.transpose %1 [1, 0] : !t -> !t
  %s2 = fgraph.sub %1, %t2 : !t
  %2 = fgraph.exp %s2 : !t
  %t3 = fgraph.transpose %2 [1, 0] : !t -> !t
  %s3 = fgraph.sub %2, %t3 : !t
  %3 = fgraph.exp %s3 : !t
  %t4 = fgraph.transpose %3 [1, 0] : !t -> !t
  %s4 = fgraph.sub %3, %t4 : !t
  return %s4 : !t
}

func.func private @declared(!t) -> !t
