// Stores the manifest as builtin attributes. Each record lists its fields once,
// in `visitFields`, which both the reader and the writer follow.

#include "Fuse/Support/Manifest.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/Diagnostics.h"

#include <type_traits>

using namespace mlir;
using namespace mlir::fuse;

namespace {

constexpr StringLiteral kEntriesAttr = "fuse.entries";
constexpr StringLiteral kMissedAttr = "fuse.missed";
constexpr int64_t kVersion = 1;

/// Calls `visit(name, field)` for each field. A field that is an empty list or
/// an absent optional is not stored.
template <typename Record, typename Visitor>
void visitFields(Record &record, Visitor visit) {
  using Plain = std::remove_const_t<Record>;
  if constexpr (std::is_same_v<Plain, PortInfo>) {
    visit("name", record.name);
    visit("type", record.type);
    visit("dims", record.dimNames);
  } else if constexpr (std::is_same_v<Plain, KernelInfo>) {
    visit("kind", record.kind);
    visit("backend", record.backend);
    visit("nodes", record.nodes);
    visit("rules", record.rules);
    visit("producers", record.producers);
    visit("inputs", record.inputs);
    visit("outputs", record.outputs);
    visit("saved_bytes", record.savedBytes);
    visit("reason", record.reason);
  } else if constexpr (std::is_same_v<Plain, WeightsInfo::Copy>) {
    visit("offset", record.offset);
    visit("value", record.value);
  } else if constexpr (std::is_same_v<Plain, WeightsInfo>) {
    visit("bytes", record.bytes);
    visit("copies", record.copies);
    visit("sources", record.sources);
    visit("prepared_offsets", record.preparedOffsets);
  } else if constexpr (std::is_same_v<Plain, EntryInfo>) {
    visit("name", record.name);
    visit("inputs", record.inputs);
    visit("outputs", record.outputs);
    visit("kernels", record.kernels);
    visit("weights", record.weights);
  } else {
    static_assert(std::is_same_v<Plain, MissInfo>);
    visit("rule", record.rule);
    visit("node", record.node);
    visit("reason", record.reason);
  }
}

/// Turns values into attributes, or into null if there is nothing to store.
struct Writer {
  Attribute write(const std::string &text) {
    return builder.getStringAttr(text);
  }
  Attribute write(int64_t number) { return builder.getI64IntegerAttr(number); }
  template <typename T>
  Attribute write(const std::optional<T> &value) {
    return value ? write(*value) : Attribute();
  }
  static Attribute write(RankedTensorType type) { return TypeAttr::get(type); }
  static Attribute write(TypedAttr value) { return value; }

  template <typename T>
  Attribute write(const std::vector<T> &list) {
    if (list.empty())
      return {};
    SmallVector<Attribute> items;
    for (const T &item : list)
      items.push_back(write(item));
    return builder.getArrayAttr(items);
  }

  template <typename Record>
  Attribute write(const Record &record) {
    NamedAttrList fields;
    visitFields(record, [&](StringRef name, const auto &field) {
      if (Attribute value = this->write(field))
        fields.append(name, value);
    });
    return fields.getDictionary(builder.getContext());
  }

  Builder builder;
};

/// Turns attributes, which may be null, back into values.
struct Reader {
  static bool read(Attribute attr, std::string &text) {
    auto value = dyn_cast_if_present<StringAttr>(attr);
    if (value)
      text = value.str();
    return static_cast<bool>(value);
  }
  /// Every number in a manifest is a size or a position.
  static bool read(Attribute attr, int64_t &number) {
    auto value = dyn_cast_if_present<IntegerAttr>(attr);
    number = value ? value.getValue().trySExtValue().value_or(-1) : -1;
    return number >= 0;
  }
  template <typename T>
  bool read(Attribute attr, std::optional<T> &value) {
    return !attr || read(attr, value.emplace());
  }
  static bool read(Attribute attr, RankedTensorType &type) {
    auto value = dyn_cast_if_present<TypeAttr>(attr);
    type = value ? dyn_cast<RankedTensorType>(value.getValue()) : nullptr;
    return static_cast<bool>(type);
  }
  static bool read(Attribute attr, TypedAttr &value) {
    value = dyn_cast_if_present<TypedAttr>(attr);
    return static_cast<bool>(value);
  }

  template <typename T>
  bool read(Attribute attr, std::vector<T> &list) {
    if (!attr)
      return true;
    auto items = dyn_cast<ArrayAttr>(attr);
    return items && llvm::all_of(items, [&](Attribute item) {
             return this->read(item, list.emplace_back());
           });
  }

  template <typename Record>
  bool read(Attribute attr, Record &record) {
    auto fields = dyn_cast_if_present<DictionaryAttr>(attr);
    bool valid = static_cast<bool>(fields);
    visitFields(record, [&](StringRef name, auto &field) {
      if (valid && !this->read(fields.get(name), field)) {
        valid = false;
        badField = ("." + name + badField).str();
      }
    });
    return valid;
  }

  /// The path to the field that could not be read.
  std::string badField;
};

} // namespace

template <typename Record>
static void writeList(ModuleOp module, StringRef name,
                      const std::vector<Record> &records) {
  Writer writer{Builder(module)};
  NamedAttrList fields;
  fields.append("version", writer.write(kVersion));
  if (Attribute list = writer.write(records))
    fields.append("list", list);
  module->setAttr(name, fields.getDictionary(module.getContext()));
}

template <typename Record>
static FailureOr<std::vector<Record>> readList(ModuleOp module,
                                               StringRef name) {
  std::vector<Record> records;
  Attribute attr = module->getAttr(name);
  if (!attr)
    return records;

  auto fields = dyn_cast<DictionaryAttr>(attr);
  int64_t version = 0;
  if (!fields || !Reader::read(fields.get("version"), version))
    return emitError(module.getLoc()) << "'" << name << "' has no version";
  if (version != kVersion)
    return emitError(module.getLoc())
           << "'" << name << "' has version " << version
           << ", but this Fuse reads version " << kVersion;

  Reader reader;
  if (!reader.read(fields.get("list"), records))
    return emitError(module.getLoc())
           << "'" << name << "' is malformed at 'list" << reader.badField
           << "'";
  return records;
}

FailureOr<std::vector<EntryInfo>> fuse::readEntries(ModuleOp module) {
  return readList<EntryInfo>(module, kEntriesAttr);
}

void fuse::writeEntries(ModuleOp module, ArrayRef<EntryInfo> entries) {
  writeList(module, kEntriesAttr, entries.vec());
}

FailureOr<std::vector<MissInfo>> fuse::readMisses(ModuleOp module) {
  return readList<MissInfo>(module, kMissedAttr);
}

void fuse::appendMisses(ModuleOp module, ArrayRef<MissInfo> misses) {
  if (misses.empty())
    return;
  FailureOr<std::vector<MissInfo>> all = readMisses(module);
  if (failed(all))
    return;
  llvm::append_range(*all, misses);
  writeList(module, kMissedAttr, *all);
}
