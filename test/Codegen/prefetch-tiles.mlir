// RUN: fuse-opt %s --fuse-prefetch-tiles | FileCheck %s
// RUN: sed 's/prefetch_operands = true/unroll = 2/' %s | fuse-opt --fuse-prefetch-tiles | FileCheck %s --check-prefix=OFF

#maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
#product = {indexing_maps = #maps, iterator_types = ["parallel", "parallel", "reduction"]}
#loop = #ftensor.inner_loop<micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>, prefetch_operands = true>
!tile = memref<2x16xf32, strided<[512, 1]>>

// CHECK: %[[TILE:.*]] = memref.subview
// CHECK: memref.prefetch %[[TILE]]{{.*}}, write
// CHECK: vector.contract
// OFF-NOT: memref.prefetch
func.func @task(%a: vector<2x1xf32>, %b: vector<1x16xf32>, %start: vector<2x16xf32>, %n: index,
                %y: memref<64x512xf32>, %scratch: memref<?xi8>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = scf.for %k = %c0 to %n step %c1 iter_args(%sums = %start) -> vector<2x16xf32> {
    %next = vector.contract #product %a, %b, %sums {ftensor.inner_loop = #loop}
        : vector<2x1xf32>, vector<1x16xf32> into vector<2x16xf32>
    scf.yield %next : vector<2x16xf32>
  }
  %tile = memref.subview %y[0, 0] [2, 16] [1, 1] : memref<64x512xf32> to !tile
  vector.transfer_write %0, %tile[%c0, %c0] : vector<2x16xf32>, !tile
  return
}
