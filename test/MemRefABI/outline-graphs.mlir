// RUN: fuse-opt %s --fuse-outline-graphs --split-input-file --verify-diagnostics | FileCheck %s

// A run ends at an effect, and before a use by the host. Other ops are overtaken.
!t = tensor<4xf32>
func.func private @tick()
// CHECK-LABEL: func.func @runs(
// CHECK-NEXT: arith.addi
// CHECK-NEXT: %[[FIRST:.*]]:2 = call @runs_graph_0(%arg0)
// CHECK-NEXT: call @tick
// CHECK-NEXT: %[[SECOND:.*]] = call @runs_graph_1(%[[FIRST]]#0, %[[FIRST]]#1)
// CHECK-NEXT: tensor.extract %[[SECOND]]
// CHECK: module @fuse.graphs
// CHECK-NEXT: func.func @runs_graph_0(%arg0: tensor<4xf32> {fuse.name = "x"})
// CHECK-NEXT: fgraph.exp
// CHECK-NEXT: fgraph.tanh
func.func @runs(%x: !t {fuse.name = "x"}, %i: index) -> f32 {
  %a = fgraph.exp %x : !t
  %j = arith.addi %i, %i : index
  %b = fgraph.tanh %a : !t
  call @tick() : () -> ()
  %c = fgraph.add %a, %b : !t
  %element = tensor.extract %c[%j] : !t
  return %element : f32
}

// -----

// A graph in a region or a later block gets its constants, with the ops on them.
!t = tensor<2x2xf32>
// CHECK-LABEL: func.func @constants(
// CHECK-NEXT: %[[SHARED:.*]] = arith.constant dense<2.0
// CHECK-NEXT: %[[COMPUTED:.*]] = call @constants_graph_1()
// CHECK: scf.if
// CHECK-NEXT: call @constants_graph_0(%arg0)
// CHECK: return %{{.*}}, %[[SHARED]], %[[COMPUTED]]
// CHECK: func.func @constants_graph_0
// CHECK-NEXT: arith.constant dense<2.0
// CHECK-NEXT: fgraph.exp
// CHECK-NEXT: fgraph.dense
func.func @constants(%x: !t, %c: i1) -> (!t, !t, !t) {
  %two = fgraph.constant dense<2.0> : !t
  %w = fgraph.exp %two : !t
  cf.br ^next
^next:
  %r = scf.if %c -> !t {
    %y = fgraph.dense %x, %w : (!t, !t) -> !t
    scf.yield %y : !t
  } else {
    scf.yield %x : !t
  }
  return %r, %two, %w : !t, !t, !t
}

// -----

// Dimensions and their assertions end no run, and the host computes its own.
!t = tensor<?xf32>
// CHECK-LABEL: func.func @sizes(
// CHECK-NOT: cf.assert
// CHECK: %[[RESULTS:.*]]:2 = call @sizes_graph_0(%arg0)
// CHECK-NEXT: %[[SIZE:.*]] = tensor.dim %[[RESULTS]]#0
// CHECK-NEXT: return %[[RESULTS]]#1, %[[SIZE]]
// CHECK: func.func @sizes_graph_0
// CHECK: cf.assert %{{.*}}, "empty"
// CHECK-NEXT: fgraph.tanh
func.func @sizes(%x: !t) -> (!t, index) {
  %c0 = arith.constant 0 : index
  %a = fgraph.exp %x : !t
  %n = tensor.dim %a, %c0 : !t
  %some = arith.cmpi sgt, %n, %c0 : index
  cf.assert %some, "empty"
  %b = fgraph.tanh %a : !t
  return %b, %n : !t, index
}

// -----

// The host's own assertions end no run, and a fill is copied like a constant.
!t = tensor<?xf32>
// CHECK-LABEL: func.func @fill(
// CHECK: %[[ONES:.*]] = call @fill_graph_1(%arg0)
// CHECK: scf.if
// CHECK-NEXT: cf.assert %arg1
// CHECK-NEXT: call @fill_graph_0(%arg0)
// CHECK: scf.yield %[[ONES]]
// CHECK: func.func @fill_graph_0
// CHECK: fgraph.broadcast
// CHECK-NEXT: fgraph.exp
// CHECK-NEXT: fgraph.add
func.func @fill(%x: !t, %c: i1) -> !t {
  %c0 = arith.constant 0 : index
  %one = fgraph.constant dense<1.0> : tensor<f32>
  %n = tensor.dim %x, %c0 : !t
  %ones = fgraph.broadcast %one [%n] : tensor<f32> -> !t
  %r = scf.if %c -> !t {
    %a = fgraph.exp %x : !t
    cf.assert %c, "the host's"
    %b = fgraph.add %a, %ones : !t
    scf.yield %b : !t
  } else {
    scf.yield %ones : !t
  }
  return %r : !t
}

// -----

// CHECK-LABEL: func.func private @scalars_graph_0(f32, index, index, index)
// CHECK: %[[ABOVE:.*]] = arith.maxsi %arg2
// CHECK: %[[BELOW:.*]] = arith.subi %[[ABOVE]], %arg2
// CHECK: call @scalars_graph_0(%arg0, %arg1, %[[ABOVE]], %[[BELOW]])
// CHECK: func.func @scalars_graph_0(%arg0: tensor<f32> {{.*}}, %arg1: tensor<?x0xi8>
func.func @scalars(%s: f32, %size: index, %any: index) -> (tensor<?xf32>, tensor<i64>) {
  %held = tensor.from_elements %s : tensor<f32>
  %all = fgraph.broadcast %held [%size] : tensor<f32> -> tensor<?xf32>
  %number = fgraph.from_size %any : tensor<i64>
  return %all, %number : tensor<?xf32>, tensor<i64>
}

// -----

func.func @scalar_result(%s: f32) -> f32 {
  // expected-error @below {{has a result that no graph can return to its host}}
  %y = fgraph.exp %s : f32
  return %y : f32
}

// -----

// expected-error @below {{abi=memref needs the name @fuse.graphs}}
func.func private @fuse.graphs()
