// RUN: fuse-opt %s --fuse-run-on-outlined='passes=builtin.module(symbol-dce)' \
// RUN:   | FileCheck %s --implicit-check-not=@dropped

// CHECK: @kept
func.func private @kept()
module @other {
  // CHECK: @kept
  func.func private @kept()
}
module @fuse.graphs {
  func.func private @dropped()
}
