#pragma once

// Internal.

#include <cstdint>
#include <string>
#include <vector>

namespace einloom {

struct DeviceChoice {
  enum class Kind : std::uint8_t { Cpu, Reference, Cuda };
  Kind kind;
  /// The GPUs that this process may use, starting with the one for its place on its host.
  std::vector<int> gpus;
};

/// From RuntimeOptions::device. Throws ValueError if there is no such device.
DeviceChoice choose_device(std::string name);

}  // namespace einloom
