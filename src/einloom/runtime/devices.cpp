#include "einloom/runtime/devices.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <numeric>

#include "einloom/backend/cuda/backend.h"
#include "einloom/base/fail.h"
#include "einloom/base/launcher.h"

namespace einloom {

DeviceChoice choose_device(std::string name) {
  const char* preset = std::getenv("EINLOOM_DEVICE");
  if (name.empty() && preset != nullptr) name = preset;
  if (name.empty() || name == "cpu") return {DeviceChoice::Kind::Cpu};
  if (name == "reference") return {DeviceChoice::Kind::Reference};

  std::vector<int> gpus;
  bool is_valid = name == "cuda" || name.starts_with("cuda:");
  for (std::size_t separator = 4; is_valid && separator < name.size();) {
    const auto [end, error] =
        std::from_chars(&name[separator + 1], name.data() + name.size(), gpus.emplace_back());
    separator = end - name.data();
    is_valid = error == std::errc() && (separator == name.size() || *end == ',');
  }
  if (!is_valid) {
    fail(
        R"(there is no device "{}". Use "cpu", "reference", "cuda", or some GPUs as in "cuda:0,1".)",
        name);
  }
  if (gpus.empty()) {
    gpus.resize(cuda::device_count());
    std::iota(gpus.begin(), gpus.end(), 0);
  }
  std::ranges::rotate(gpus, gpus.begin() + place_on_host() % std::ssize(gpus));
  return {DeviceChoice::Kind::Cuda, std::move(gpus)};
}

}  // namespace einloom
