// Fills the templates of a model's C API.

#include "Embedded.h"
#include "Fuse/Execution/LoadedCode.h"
#include "Library.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Mustache.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::fuse;
namespace json = llvm::json;

/// The keywords of C and C++, and the macros that most programs have.
static constexpr StringLiteral kReservedWords =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch "
    "char class co_await co_return co_yield compl complex concept const "
    "const_cast consteval constexpr constinit continue decltype default delete "
    "do double dynamic_cast else enum errno explicit export extern false float "
    "for friend goto if inline int linux long mutable namespace new noexcept "
    "not not_eq nullptr operator or or_eq private protected public register "
    "reinterpret_cast requires restrict return short signed sizeof static "
    "static_assert static_cast stderr stdin stdout struct switch template this "
    "thread_local throw true try typedef typeid typename typeof typeof_unqual "
    "union unix unsigned using virtual void volatile while xor xor_eq EOF NULL";

/// For a string literal, or between quotes in a comment.
static std::string escape(StringRef bytes) {
  std::string text;
  llvm::raw_string_ostream(text).write_escaped(bytes);
  return text;
}

static std::string chooseField(StringRef name, llvm::StringSet<> &taken) {
  std::string field = name.str();
  llvm::replace_copy_if(
      name, field.begin(), [](char c) { return !llvm::isAlnum(c); }, '_');
  if (field.empty() || !llvm::isAlpha(field.front()))
    field.insert(0, "t");
  if (llvm::is_contained(llvm::split(kReservedWords, ' '), field) ||
      StringRef(field).ends_with("_t"))
    field += '_';
  while (!taken.insert(field).second)
    field += '_';
  return field;
}

static std::string getCType(const ElementType &type) {
  if (type.kind == ElementType::Float && type.bytes >= 4)
    return type.bytes == 4 ? "float" : "double";
  return llvm::formatv("{0}int{1}_t",
                       type.kind == ElementType::Signed ? "" : "u",
                       8 * type.bytes);
}

/// The items of an array. C has no empty ones.
template <typename Range>
static std::string listNumbers(Range &&numbers) {
  std::string text;
  for (int64_t number : numbers)
    text += std::to_string(number) + ", ";
  return text + "0";
}

/// Adds to `layout` all that a caller's code depends on.
static json::Object describeSide(StringRef side, ArrayRef<Port> ports,
                                 std::string &layout) {
  json::Array list;
  llvm::StringSet<> fields;
  size_t dimCount = 0;
  layout += side;
  for (const Port &port : ports) {
    std::string field = chooseField(port.name, fields);
    std::string dims = listNumbers(llvm::map_range(
        port.shape, [](int64_t size) { return std::max<int64_t>(size, -1); }));
    size_t rank = port.shape.size();
    dimCount += rank;
    layout += llvm::formatv(" {0}:{1}:{2} ", field, port.type->name, rank);
    list.push_back(
        json::Object{{"port", escape(port.name)},
                     {"field", field},
                     {"type", port.type->name},
                     {"ctype", getCType(*port.type)},
                     {"shape", escape(formatShape(port.shape, port.dimNames))},
                     {"rank", std::to_string(rank)},
                     {"hasDims", rank > 0},
                     {"dims", dims}});
  }
  return json::Object{{"side", side},
                      {"member", llvm::convertToCamelFromSnakeCase(side)},
                      {"qualifier", side.ends_with("inputs") ? "const " : ""},
                      {"count", std::to_string(ports.size())},
                      {"dimCount", std::to_string(dimCount)},
                      {"ports", std::move(list)}};
}

/// The fields of a `FuseCarriedCode`, or false if there is none.
static json::Value describeCarried(const Program &program) {
  if (program.carried.empty())
    return false;
  json::Array list;
  for (const Carried &each : program.carried)
    list.push_back(json::Object{
        {"numbers",
         llvm::formatv("{0}, {1}, {2}, {3}, {4}", static_cast<int>(each.kind),
                       each.input, each.output, each.axis,
                       program.inputs[each.input].type->bytes)},
        {"sizes", listNumbers(each.sizes)},
        {"like", listNumbers(each.like)}});
  auto listRanks = [](ArrayRef<Port> ports) {
    return listNumbers(llvm::map_range(
        ports, [](const Port &port) { return llvm::size(port.shape); }));
  };
  return json::Object{
      {"counts", llvm::formatv("{0}, {1}, {2}", program.inputs.size(),
                               program.outputs.size(), program.carried.size())},
      {"inputRanks", listRanks(program.inputs)},
      {"outputRanks", listRanks(program.outputs)},
      {"carried", std::move(list)}};
}

static std::string fill(StringRef pattern, const json::Value &values) {
  llvm::BumpPtrAllocator allocator;
  llvm::StringSaver saver(allocator);
  llvm::mustache::MustacheContext context(allocator, saver);
  llvm::mustache::Template parsed(pattern, context);
  parsed.overrideEscapeCharacters(llvm::mustache::EscapeMap());
  std::string text;
  llvm::raw_string_ostream os(text);
  parsed.render(values, os);
  return text;
}

LibrarySources LibrarySources::render(const Program &program, StringRef name,
                                      uint64_t weightsId) {
  std::string layout, image = program.serialize(weightsId);
  json::Array sides{describeSide("inputs", program.inputs, layout),
                    describeSide("outputs", program.outputs, layout)};
  if (!program.carried.empty()) {
    sides.push_back(describeSide("state_inputs", program.stateInputs, layout));
    sides.push_back(
        describeSide("state_outputs", program.stateOutputs, layout));
  }
  auto [plan, run] = getEntrySymbols(program.entry);
  // Numbers are text, because Mustache would print them as floats.
  std::string threads = std::to_string(program.threads);
  json::Value values = json::Object{
      {"mark", kHeaderMark},
      {"name", name},
      {"sides", std::move(sides)},
      {"carries", describeCarried(program)},
      {"portsHash", llvm::utohexstr(llvm::xxh3_64bits(layout))},
      {"planSymbol", escape(plan)},
      {"runSymbol", escape(run)},
      {"cpu", escape(program.target.cpu)},
      {"features", escape(program.target.features)},
      {"threads", threads},
      {"defaultThreads",
       program.threads ? threads : "OMP_NUM_THREADS, or every core"},
      {"suitsTeam", program.suitsTeam() ? "true" : "false"},
      {"weightsId", llvm::utohexstr(weightsId)},
      {"imageSection", kImageSection},
      {"imageBytes", std::to_string(image.size())},
      {"image", escape(image)}};
  return {fill(fuseHeaderTemplate, values), fill(fuseSourceTemplate, values),
          fill(fuseExportsTemplate, values)};
}
