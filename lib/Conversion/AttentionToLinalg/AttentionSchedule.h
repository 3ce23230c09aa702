// The schedules that an #ftensor.attention_strategy gives linalg ops.

#ifndef FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_ATTENTIONSCHEDULE_H
#define FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_ATTENTIONSCHEDULE_H

#include "Fuse/Dialect/Tensor/IR/ScheduleBuilder.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fuse {

/// Ends the `schedule` of an op that is no register tile with loops over
/// vectors or scalars. A task has one iteration of each of its first
/// `numBatchLoops`.
void attachAttentionLoops(ftensor::ScheduleBuilder schedule,
                          linalg::LinalgOp op,
                          ftensor::AttentionStrategyAttr strategy,
                          unsigned numBatchLoops = 0);

/// Schedules the ops that one block of keys has become, from `level` on.
void scheduleAttentionBlock(ArrayRef<linalg::LinalgOp> ops,
                            ftensor::AttentionStrategyAttr strategy,
                            int64_t level);

} // namespace mlir::fuse

#endif // FUSE_LIB_CONVERSION_ATTENTIONTOLINALG_ATTENTIONSCHEDULE_H
