// RUN: fuse-opt %s --fuse-transformer-pipeline='offload=none stop-after=linalg' --split-input-file --verify-diagnostics | FileCheck %s

// Equal layers share their code, and shared weights are packed once, beforehand.
// CHECK-LABEL: func @layers(
// CHECK-NEXT: %[[W:.*]] = fexec.weight at 0
// CHECK-COUNT-2: call @dense(%{{.*}}, %[[W]], %{{.*}})
// CHECK: func @layers_prepare(%arg0: tensor<2x2xf32>)
// CHECK: call @pack(
// CHECK-NEXT: return
// CHECK: func private @dense(
// CHECK-NOT: func private @dense
!t = tensor<2x2xf32>
func.func @layers(%x: !t) -> !t {
  %w = fgraph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !t
  %0 = fgraph.dense %x, %w : (!t, !t) -> !t
  %1 = fgraph.dense %0, %w : (!t, !t) -> !t
  return %1 : !t
}

// -----

// CHECK-LABEL: func @storage_types(%arg0: tensor<4xi8>) -> (tensor<4xi8>, tensor<4xi8>)
// CHECK: call @elementwise
// CHECK: call @copy
// CHECK: arith.cmpi ult
func.func @storage_types(%x: tensor<4xui8>) -> (tensor<4xi1>, tensor<4xui8>) {
  %limit = fgraph.constant dense<200> : tensor<4xui8>
  %0 = fgraph.compare lt %x, %limit : (tensor<4xui8>, tensor<4xui8>) -> tensor<4xi1>
  return %0, %x : tensor<4xi1>, tensor<4xui8>
}

// -----

func.func @foreign_op(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{Fuse cannot compile 'math.cbrt'}}
  %0 = math.cbrt %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// expected-error @below {{argument 0 of @vector: vector<2xf32> is neither a tensor nor a number}}
func.func @vector(%x: vector<2xf32>) -> vector<2xf32> {
  return %x : vector<2xf32>
}
