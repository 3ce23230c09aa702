// Each CPU multiplies blocks with the best instruction that it has.
// REQUIRES: x86

// DEFINE: %{emit} = fuse-translate --emit-object --offload=none %s -o %t.o
// RUN: %{emit} --precision=int8 --cpu=znver4 && llvm-objdump -d %t.o | FileCheck %s --check-prefix=VNNI
// VNNI: vpdpbusd {{.*}}%zmm
// RUN: %{emit} --precision=int8 --cpu=alderlake && llvm-objdump -d %t.o | FileCheck %s --check-prefix=VEX
// VEX: {vex} vpdpbusd {{.*}}%ymm
// RUN: %{emit} --precision=int8 --cpu=x86-64-v4 && llvm-objdump -d %t.o | FileCheck %s --check-prefix=WIDE
// WIDE: vpmaddubsw {{.*}}%zmm
// RUN: %{emit} --precision=int8 --cpu=x86-64-v3 && llvm-objdump -d %t.o | FileCheck %s --check-prefix=AVX2
// AVX2: prefetcht0
// AVX2: vpmaddubsw {{.*}}%ymm
// AVX2: vpaddw {{.*}}%ymm
// RUN: %{emit} --cpu=x86-64-v3 && llvm-objdump -d %t.o | FileCheck %s --check-prefix=F32 --implicit-check-not=pmadd
// F32: vfmadd{{.*}}%ymm

// The weights stay narrow, and a thread rounds the row once for all its tasks.
// RUN: fuse-opt %s --fuse-transformer-pipeline='cpu=x86-64-v3 precision=int8 stop-after=bufferize' \
// RUN:   | FileCheck %s --implicit-check-not=128x512xf32
// CHECK:      fexec.weight at 0 : memref<8x16x4x16xi32>
// CHECK-NEXT: fexec.weight at 32768 : memref<8x16x16xf32>
// CHECK:      fexec.launch @dense
// CHECK-NEXT: return
// CHECK:      func private @dense(
// CHECK:      scf.if
// CHECK:        multi_reduction <maxsi>
// CHECK:      vector.contract

// DEFINE: %{plan} = fuse-opt %s --fuse-transformer-pipeline='cpu=x86-64-v3 precision=int8 stop-after=strategy'
// RUN: %{plan} | sed 's/scales = f32/scales = f16/' | not fuse-opt 2>&1 | FileCheck %s --check-prefix=SCALES
// SCALES: has a strategy that cannot hold scales of 'f32' as 'f16'
// RUN: %{plan} | sed 's/i8 \* ui4/ui8 * i8/' | not fuse-opt 2>&1 | FileCheck %s --check-prefix=SIGNS
// SIGNS: has a strategy that cannot multiply fields of 4 bits
// RUN: %{plan} | sed 's/block 32 axis/block 33 axis/' | not fuse-opt 2>&1 | FileCheck %s --check-prefix=BLOCKS
// BLOCKS: has a strategy that is for dense layers that sum along equal blocks
// RUN: %{plan} | sed 's/distance = [0-9]*/min_tiles = 2, max_tiles = 2, streams = 1/' \
// RUN:   | not fuse-opt 2>&1 | FileCheck %s --check-prefix=SHARES
// SHARES: blocked weights are prefetched at a 'distance'
// RUN: %{plan} | sed 's/distance =/streams = 1, distance =/' | not fuse-opt 2>&1 | FileCheck %s --check-prefix=BOTH
// BOTH: a prefetch has a 'distance' or shares, not both

func.func @main(%x: tensor<1x512xf32>) -> tensor<1x128xf32> {
  %bytes = fgraph.constant dense<33> : tensor<128x256xui8>
  %scales = fgraph.constant dense<0.5> : tensor<128x16xf32>
  %w = fgraph.dequantize_blocks %bytes, %scales bits 4 block 32 axis 1 columns 512
      : (tensor<128x256xui8>, tensor<128x16xf32>) -> tensor<128x512xf32>
  %y = fgraph.dense %x, %w transposed : (tensor<1x512xf32>, tensor<128x512xf32>) -> tensor<1x128xf32>
  return %y : tensor<1x128xf32>
}
