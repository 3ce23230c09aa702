// REQUIRES: x86
// RUN: fuse-opt %s --fuse-choose-target=cpu=znver4 | fuse-opt --fuse-lower-contractions | FileCheck %s --check-prefixes=CHECK,VNNI
// RUN: fuse-opt %s --fuse-choose-target=cpu=x86-64-v3 | fuse-opt --fuse-lower-contractions | FileCheck %s --check-prefixes=CHECK,PLAIN

#maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
#product = {indexing_maps = #maps, iterator_types = ["parallel", "parallel", "reduction"]}

// Three rows in each of two steps.
// CHECK-LABEL: @floats(
// CHECK: scf.for {{.*}} step %c2
// CHECK-COUNT-6: vector.fma
// CHECK-NOT: vector.fma
func.func @floats(%a: vector<3x1xf32>, %b: memref<8x8xf32>, %start: vector<3x8xf32>) -> vector<3x8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %0 = scf.for %k = %c0 to %c8 step %c1 iter_args(%sums = %start) -> vector<3x8xf32> {
    %row = vector.load %b[%k, %c0] : memref<8x8xf32>, vector<8xf32>
    %column = vector.shape_cast %row : vector<8xf32> to vector<8x1xf32>
    %next = vector.contract #product %a, %column, %sums
        {ftensor.inner_loop = #ftensor.inner_loop<micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>, unroll = 2>}
        : vector<3x1xf32>, vector<8x1xf32> into vector<3x8xf32>
    scf.yield %next : vector<3x8xf32>
  }
  return %0 : vector<3x8xf32>
}

// CHECK-LABEL: @bytes(
// VNNI-COUNT-2: llvm.call_intrinsic "llvm.x86.avx512.vpdpbusd.256"
// PLAIN-COUNT-8: arith.muli
// CHECK-NOT: vector.contract
func.func @bytes(%a: vector<2x1xi32>, %b: vector<8x1xi32>, %sums: vector<2x8xi32>) -> vector<2x8xi32> {
  %a_bytes = vector.bitcast %a : vector<2x1xi32> to vector<2x4xi8>
  %b_bytes = vector.bitcast %b : vector<8x1xi32> to vector<8x4xi8>
  %lhs = arith.extui %a_bytes : vector<2x4xi8> to vector<2x4xi32>
  %rhs = arith.extsi %b_bytes : vector<8x4xi8> to vector<8x4xi32>
  %0 = vector.contract #product %lhs, %rhs, %sums
      {ftensor.inner_loop = #ftensor.inner_loop<micro_kernel = <"vpdpbusd", [1, 16, 4], ui8 * i8 -> i32>>}
      : vector<2x4xi32>, vector<8x4xi32> into vector<2x8xi32>
  return %0 : vector<2x8xi32>
}

// Three rows are widened once for two steps, and again after the last step.
// CHECK-LABEL: @narrow_sums(
// CHECK: scf.for {{.*}} step %c2
// CHECK-COUNT-2: "llvm.x86.avx2.pmadd.ub.sw"
// CHECK-NOT: pmadd.ub.sw
// CHECK: "llvm.x86.avx2.pmadd.wd"
// CHECK-COUNT-4: "llvm.x86.avx2.pmadd.ub.sw"
// CHECK: scf.yield
// CHECK-COUNT-3: "llvm.x86.avx2.pmadd.wd"
// CHECK-NOT: pmadd
func.func @narrow_sums(%a: vector<3x1xi32>, %b: memref<7x8xi32>, %start: vector<3x8xi32>) -> vector<3x8xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %0 = scf.for %k = %c0 to %c7 step %c1 iter_args(%sums = %start) -> vector<3x8xi32> {
    %row = vector.load %b[%k, %c0] : memref<7x8xi32>, vector<8xi32>
    %column = vector.shape_cast %row : vector<8xi32> to vector<8x1xi32>
    %a_bytes = vector.bitcast %a : vector<3x1xi32> to vector<3x4xi8>
    %b_bytes = vector.bitcast %column : vector<8x1xi32> to vector<8x4xi8>
    %lhs = arith.extui %a_bytes : vector<3x4xi8> to vector<3x4xi32>
    %rhs = arith.extsi %b_bytes : vector<8x4xi8> to vector<8x4xi32>
    %next = vector.contract #product %lhs, %rhs, %sums
        {ftensor.inner_loop = #ftensor.inner_loop<micro_kernel = <"vpmaddubsw", [1, 8, 4], ui8 * i8 -> i32>, block = 2>}
        : vector<3x4xi32>, vector<8x4xi32> into vector<3x8xi32>
    scf.yield %next : vector<3x8xi32>
  }
  return %0 : vector<3x8xi32>
}

// Without a block, nothing bounds the weights.
// CHECK-LABEL: @unbounded(
// CHECK-NOT: pmadd
// CHECK-COUNT-4: arith.muli
func.func @unbounded(%a: vector<1x1xi32>, %b: vector<8x1xi32>, %sums: vector<1x8xi32>) -> vector<1x8xi32> {
  %a_bytes = vector.bitcast %a : vector<1x1xi32> to vector<1x4xi8>
  %b_bytes = vector.bitcast %b : vector<8x1xi32> to vector<8x4xi8>
  %lhs = arith.extui %a_bytes : vector<1x4xi8> to vector<1x4xi32>
  %rhs = arith.extsi %b_bytes : vector<8x4xi8> to vector<8x4xi32>
  %0 = vector.contract #product %lhs, %rhs, %sums
      {ftensor.inner_loop = #ftensor.inner_loop<micro_kernel = <"vpmaddubsw", [1, 8, 4], ui8 * i8 -> i32>>}
      : vector<1x4xi32>, vector<8x4xi32> into vector<1x8xi32>
  return %0 : vector<1x8xi32>
}
