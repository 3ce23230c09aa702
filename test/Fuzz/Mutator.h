// Random changes that leave an ONNX model a well-formed message. Most changes
// to its bytes would not get past the parser.

#ifndef FUSE_TEST_FUZZ_MUTATOR_H
#define FUSE_TEST_FUZZ_MUTATOR_H

#include <onnx/onnx_pb.h>

#include <iterator>
#include <random>
#include <string>
#include <vector>

namespace mlir::fuse {

class Mutator {
public:
  explicit Mutator(unsigned seed) : random(seed) {}

  /// Changes one field, or one edge of the graph.
  void mutate(onnx::ModelProto &model);
  /// Adds a part of `other`, or all of it.
  void cross(onnx::ModelProto &model, onnx::ModelProto &other);

private:
  using Message = google::protobuf::Message;
  using Field = google::protobuf::FieldDescriptor;

  size_t below(size_t end) { return random() % end; }
  bool oneIn(size_t count) { return below(count) == 0; }
  template <typename Range>
  decltype(auto) pick(Range &&range) {
    return range[below(std::size(range))];
  }

  /// Lists the messages and the strings in `message`.
  void collect(Message &message);
  void mutateField(Message &message, const Field *field);
  /// `index` counts only if the field is repeated.
  void mutateValue(Message &message, const Field *field, int index);
  int64_t mutateInteger(int64_t old);
  double pickReal();
  std::string mutateString(std::string old);

  std::string pickValue(const onnx::GraphProto &graph);
  void append(onnx::GraphProto &graph, onnx::GraphProto &other);

  std::mt19937 random;
  std::vector<Message *> messages;
  std::vector<std::string> strings;
};

} // namespace mlir::fuse

#endif // FUSE_TEST_FUZZ_MUTATOR_H
