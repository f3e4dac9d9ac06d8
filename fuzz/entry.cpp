#include "fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    einloom::fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const einloom::ValueError& error) {
    einloom::expect(*error.what() != '\0', "a refusal gives its reason");
  }
  return 0;
}
