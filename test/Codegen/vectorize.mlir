// RUN: fuse-opt %s --fuse-vectorize --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @sums_stay_in_registers
// CHECK: scf.for {{.*}} iter_args(%[[SUMS:.*]] = %{{.*}}) -> (vector<6x16xf32>)
// CHECK-NOT: transfer_write
// CHECK: %[[NEXT:.*]] = vector.contract {{.*}}, %[[SUMS]] :
// CHECK-NEXT: scf.yield %[[NEXT]]
func.func @sums_stay_in_registers(%a: tensor<6x9xf32>, %b: tensor<9x16xf32>, %c: tensor<6x16xf32>) -> tensor<6x16xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %0 = scf.for %k = %c0 to %c9 step %c1 iter_args(%sums = %c) -> tensor<6x16xf32> {
    %column = tensor.extract_slice %a[0, %k] [6, 1] [1, 1] : tensor<6x9xf32> to tensor<6x1xf32>
    %row = tensor.extract_slice %b[%k, 0] [1, 16] [1, 1] : tensor<9x16xf32> to tensor<1x16xf32>
    %next = linalg.contract
        indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
        {ftensor.schedule = #ftensor.schedule<from = 1, levels = [], vector = [6, 16, 1]>}
        ins(%column, %row : tensor<6x1xf32>, tensor<1x16xf32>) outs(%sums : tensor<6x16xf32>) -> tensor<6x16xf32>
    scf.yield %next : tensor<6x16xf32>
  }
  return %0 : tensor<6x16xf32>
}

// -----

// CHECK-LABEL: @a_short_tile_is_masked
// CHECK: %[[MASK:.*]] = vector.create_mask
// CHECK: vector.transfer_write {{.*}}, %[[MASK]]
func.func @a_short_tile_is_masked(%x: tensor<8xf32>, %n: index) -> tensor<?xf32> {
  %size = affine.min affine_map<(n) -> (n, 8)>(%n)
  %tile = tensor.extract_slice %x[0] [%size] [1] : tensor<8xf32> to tensor<?xf32>
  %0 = linalg.exp {ftensor.schedule = #ftensor.schedule<from = 0, levels = [], vector = [8]>}
      ins(%tile : tensor<?xf32>) outs(%tile : tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

// The elements of each group become the depth of the tile.
// CHECK-LABEL: @groups
// CHECK: arith.extui {{.*}} : vector<2x4xi8> to vector<2x4xi32>
// CHECK: arith.extsi {{.*}} : vector<8x4xi8> to vector<8x4xi32>
// CHECK: vector.contract {{.*}} into vector<2x8xi32>
func.func @groups(%a: tensor<2x1xi32>, %b: tensor<1x8xi32>, %c: tensor<2x8xi32>) -> tensor<2x8xi32> {
  %0 = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"],
      ftensor.schedule = #ftensor.schedule<from = 0, levels = [], vector = [2, 8, 1]>}
      ins(%a, %b : tensor<2x1xi32>, tensor<1x8xi32>) outs(%c : tensor<2x8xi32>) {
  ^bb0(%lhs: i32, %rhs: i32, %sum: i32):
    %next = ftensor.dot %lhs of ui8, %rhs of i8, %sum : i32, i32, i32
    linalg.yield %next : i32
  } -> tensor<2x8xi32>
  return %0 : tensor<2x8xi32>
}

// -----

func.func @unbounded(%x: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @below {{may be larger than its vector along loop 0}}
  %0 = linalg.exp {ftensor.schedule = #ftensor.schedule<from = 0, levels = [], vector = [8]>}
      ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
