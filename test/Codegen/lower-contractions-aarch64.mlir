// RUN: fuse-opt %s --fuse-choose-target='target=aarch64-linux-gnu cpu=neoverse-v1' \
// RUN:   | fuse-opt --fuse-lower-contractions | FileCheck %s

#maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
#transposed = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
#product = {indexing_maps = #maps, iterator_types = ["parallel", "parallel", "reduction"]}
#groups = {indexing_maps = #transposed, iterator_types = ["parallel", "parallel", "reduction"]}
#floats = #ftensor.inner_loop<micro_kernel = <"multiply_add", [1, 4, 1], f32 * f32 -> f32>, unroll = 4>

// One load for four steps of each row.
// CHECK-LABEL: @consecutive(
// CHECK-COUNT-3: vector.load {{.*}} : memref<3x16xf32>, vector<4xf32>
// CHECK-NOT: memref.load
func.func @consecutive(%a: memref<3x16xf32>, %b: memref<16x4xf32>, %start: vector<3x4xf32>) -> vector<3x4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  %0 = scf.for %k = %c0 to %c8 step %c1 iter_args(%sums = %start) -> vector<3x4xf32> {
    %at = affine.apply affine_map<(k) -> (k + 3)>(%k)
    %column = vector.transfer_read %a[%c0, %at], %zero {in_bounds = [true, true]} : memref<3x16xf32>, vector<3x1xf32>
    %row = vector.transfer_read %b[%k, %c0], %zero {in_bounds = [true, true]} : memref<16x4xf32>, vector<1x4xf32>
    %next = vector.contract #product %column, %row, %sums {ftensor.inner_loop = #floats}
        : vector<3x1xf32>, vector<1x4xf32> into vector<3x4xf32>
    scf.yield %next : vector<3x4xf32>
  }
  return %0 : vector<3x4xf32>
}

// CHECK-LABEL: @every_other(
// CHECK-COUNT-12: memref.load
func.func @every_other(%a: memref<3x16xf32>, %b: memref<16x4xf32>, %start: vector<3x4xf32>) -> vector<3x4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  %0 = scf.for %k = %c0 to %c8 step %c1 iter_args(%sums = %start) -> vector<3x4xf32> {
    %at = affine.apply affine_map<(k) -> (k * 2)>(%k)
    %column = vector.transfer_read %a[%c0, %at], %zero {in_bounds = [true, true]} : memref<3x16xf32>, vector<3x1xf32>
    %row = vector.transfer_read %b[%k, %c0], %zero {in_bounds = [true, true]} : memref<16x4xf32>, vector<1x4xf32>
    %next = vector.contract #product %column, %row, %sums {ftensor.inner_loop = #floats}
        : vector<3x1xf32>, vector<1x4xf32> into vector<3x4xf32>
    scf.yield %next : vector<3x4xf32>
  }
  return %0 : vector<3x4xf32>
}

// CHECK-LABEL: @strided(
// CHECK-COUNT-12: memref.load
func.func @strided(%a: memref<3x16xf32, strided<[1, 3]>>, %b: memref<16x4xf32>, %start: vector<3x4xf32>) -> vector<3x4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  %0 = scf.for %k = %c0 to %c8 step %c1 iter_args(%sums = %start) -> vector<3x4xf32> {
    %at = affine.apply affine_map<(k) -> (k)>(%k)
    %column = vector.transfer_read %a[%c0, %at], %zero {in_bounds = [true, true]} : memref<3x16xf32, strided<[1, 3]>>, vector<3x1xf32>
    %row = vector.transfer_read %b[%k, %c0], %zero {in_bounds = [true, true]} : memref<16x4xf32>, vector<1x4xf32>
    %next = vector.contract #product %column, %row, %sums {ftensor.inner_loop = #floats}
        : vector<3x1xf32>, vector<1x4xf32> into vector<3x4xf32>
    scf.yield %next : vector<3x4xf32>
  }
  return %0 : vector<3x4xf32>
}

// CHECK-LABEL: @overwritten(
// CHECK-COUNT-12: memref.load
func.func @overwritten(%a: memref<3x16xf32>, %b: memref<16x4xf32>, %start: vector<3x4xf32>) -> vector<3x4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  %0 = scf.for %k = %c0 to %c8 step %c1 iter_args(%sums = %start) -> vector<3x4xf32> {
    %at = affine.apply affine_map<(k) -> (k)>(%k)
    %column = vector.transfer_read %a[%c0, %at], %zero {in_bounds = [true, true]} : memref<3x16xf32>, vector<3x1xf32>
    %row = vector.transfer_read %b[%k, %c0], %zero {in_bounds = [true, true]} : memref<16x4xf32>, vector<1x4xf32>
    %next = vector.contract #product %column, %row, %sums {ftensor.inner_loop = #floats}
        : vector<3x1xf32>, vector<1x4xf32> into vector<3x4xf32>
    memref.store %zero, %a[%c0, %c1] : memref<3x16xf32>
    scf.yield %next : vector<3x4xf32>
  }
  return %0 : vector<3x4xf32>
}

// Three rows are two bands, which are shuffled only outside of the loop.
// CHECK-LABEL: @bands(
// CHECK-COUNT-2: vector.shuffle {{.*}} [0, 1, 4, 5, 2, 3, 6, 7]
// CHECK: scf.for {{.*}} -> (vector<2x8xi32>)
// CHECK-NOT: vector.shuffle
// CHECK-COUNT-4: llvm.aarch64.neon.smmla
// CHECK-NOT: vector.shuffle
// CHECK: scf.yield
// CHECK: vector.shuffle {{.*}} [0, 1, 4, 5]
// CHECK: vector.shuffle {{.*}} [2, 3, 6, 7]
// CHECK: vector.shuffle {{.*}} [0, 1, 4, 5]
func.func @bands(%a: vector<3x1xi64>, %b: vector<4x1xi64>, %start: vector<3x4xi32>, %steps: index) -> vector<3x4xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = scf.for %k = %c0 to %steps step %c1 iter_args(%sums = %start) -> vector<3x4xi32> {
    %a_bytes = vector.bitcast %a : vector<3x1xi64> to vector<3x8xi8>
    %b_bytes = vector.bitcast %b : vector<4x1xi64> to vector<4x8xi8>
    %lhs = arith.extsi %a_bytes : vector<3x8xi8> to vector<3x8xi32>
    %rhs = arith.extsi %b_bytes : vector<4x8xi8> to vector<4x8xi32>
    %next = vector.contract #groups %lhs, %rhs, %sums
        {ftensor.inner_loop = #ftensor.inner_loop<micro_kernel = <"smmla", [2, 2, 8], i8 * i8 -> i32>>}
        : vector<3x8xi32>, vector<4x8xi32> into vector<3x4xi32>
    scf.yield %next : vector<3x4xi32>
  }
  return %0 : vector<3x4xi32>
}
