// RUN: fuse-opt %s --fuse-tile-and-fuse --fuse-vectorize --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @sums_stay_in_registers
// CHECK: scf.for {{.*}} iter_args(%[[SUMS:.*]] = %{{.*}}) -> (vector<6x16xf32>)
// CHECK-NOT: transfer_write
// CHECK: %[[NEXT:.*]] = vector.contract {{.*}}, %[[SUMS]] :
// CHECK-NEXT: scf.yield %[[NEXT]]
func.func @sums_stay_in_registers(%a: tensor<6x9xf32>, %b: tensor<9x16xf32>, %c: tensor<6x16xf32>) -> tensor<6x16xf32> {
  %0 = linalg.contract
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      {ftensor.schedule = #ftensor.schedule<from = 0, levels = [<loops [0, 0, 1]>], vector = [6, 16, 1]>}
      ins(%a, %b : tensor<6x9xf32>, tensor<9x16xf32>) outs(%c : tensor<6x16xf32>) -> tensor<6x16xf32>
  return %0 : tensor<6x16xf32>
}

// -----

// CHECK-LABEL: @only_the_tail_is_masked
// CHECK: scf.for
// CHECK-NOT: create_mask
// CHECK: scf.yield
// CHECK: %[[MASK:.*]] = vector.create_mask
// CHECK: vector.transfer_write {{.*}}, %[[MASK]]
func.func @only_the_tail_is_masked(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = linalg.exp {ftensor.schedule = #ftensor.schedule<from = 0, levels = [<peeled [8]>], vector = [8]>}
      ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

func.func @unbounded(%x: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @below {{may be larger than its vector along loop 0}}
  %0 = linalg.exp {ftensor.schedule = #ftensor.schedule<from = 0, levels = [], vector = [8]>}
      ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
