// RUN: fuse-opt %s --fuse-expand-math | FileCheck %s

// CHECK-LABEL: @single(
// CHECK-NOT: math.erf
// CHECK-NOT: math.exp
// CHECK: return
func.func @single(%x: vector<8xf32>) -> vector<8xf32> {
  %0 = math.erf %x : vector<8xf32>
  %1 = math.exp %0 : vector<8xf32>
  return %1 : vector<8xf32>
}

// CHECK-LABEL: @double(
// CHECK-NEXT: math.exp
func.func @double(%x: f64) -> f64 {
  %0 = math.exp %x : f64
  return %0 : f64
}
