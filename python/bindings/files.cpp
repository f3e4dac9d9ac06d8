#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "array_caster.h"
#include "bindings.h"
#include "einloom/base/fail.h"
#include "einloom/io/reader.h"
#include "einloom/io/safetensors.h"
#include "gil.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace einloom::python {
namespace {

std::string expect_text(nb::handle object, std::string_view what) {
  if (!nb::isinstance<nb::str>(object)) {
    fail<TypeError>("save_safetensors: {} must be strings, not {}.", what,
                    nb::repr(object).c_str());
  }
  return text_of(object);
}

nb::dict load_safetensors(const io::Path& path) {
  std::map<std::string, Array> arrays;
  {
    const Unlocked unlocked;
    const io::TensorReader reader(path);
    for (const io::TensorInfo& tensor : reader.tensors())
      arrays.emplace(tensor.name, reader.read(tensor.name));
  }
  nb::dict result;
  for (const auto& [name, array] : arrays) result[nb::cast(name)] = to_numpy(array);
  return result;
}

void save_safetensors(const io::Path& path, const nb::mapping& arrays,
                      const std::optional<nb::mapping>& metadata) {
  std::map<std::string, Array> named;
  for (const nb::handle name : arrays)
    named.emplace(expect_text(name, "names"), to_array(nb::object(arrays[name])));
  io::Metadata entries;
  if (metadata) {
    for (const nb::handle key : *metadata) {
      entries[expect_text(key, "metadata keys")] =
          expect_text(nb::object((*metadata)[key]), "metadata values");
    }
  }
  const Unlocked unlocked;
  io::save_safetensors(path, named, entries);
}

}  // namespace

// The signatures are written out because nanobind leaves PathLike without its type argument.
void bind_files(nb::module_& module) {
  module.def("load_safetensors", &load_safetensors, "path"_a,
             nb::sig("def load_safetensors(path: str | os.PathLike[str]) -> dict[str, "
                     "numpy.typing.NDArray[typing.Any]]"),
             "Reads every tensor of a safetensors file, or of a checkpoint directory, by name.\n\n"
             "Raises OSError if the file can't be read, and ValueError if it is damaged.");
  module.def("save_safetensors", &save_safetensors, "path"_a, "arrays"_a, "metadata"_a = nb::none(),
             nb::sig("def save_safetensors(path: str | os.PathLike[str], arrays: "
                     "collections.abc.Mapping[str, numpy.typing.ArrayLike], metadata: "
                     "collections.abc.Mapping[str, str] | None = None) -> None"),
             "Writes arrays, by name, and optional text metadata to a safetensors file.\n\n"
             "The file appears complete and synced, or else `path` is left as it was.");
}

}  // namespace einloom::python
