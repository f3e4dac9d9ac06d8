#pragma once

#include <map>
#include <optional>
#include <string>

#include "einloom/base/shape.h"

namespace einloom {

/// What joins the processors along one mesh dimension.
struct Link {
  double latency = 2e-6;   ///< Seconds per message.
  double bandwidth = 5e9;  ///< Bytes per second that one processor receives.

  bool operator==(const Link&) const = default;
};

/// All that predictions know about the hardware. The figures are those of one processor of a mesh;
/// the defaults describe one recent CPU core, and shared memory or a fast network.
struct Machine {
  double flops = 8e10;             ///< Per second, in a large matrix product.
  double memory_bandwidth = 2e10;  ///< Bytes read and written per second.
  std::optional<Index> memory;     ///< Bytes; the search's limit, unless it is given another.
  Link link;
  /// This many consecutive processors share a host, inside which `host_link` joins them.
  Index processors_per_host = 1;
  Link host_link;
  /// By name, the mesh dimensions that have links of their own.
  std::map<std::string, Link> axes;

  const Link& link_of(const Shape& mesh_shape, int axis) const;

  /// From a JSON object with any of the fields above. Throws ValueError for other names, and for
  /// numbers that aren't positive.
  static Machine from_json(const std::string& text);
  static Machine load(const std::string& path);
  /// The file that EINLOOM_MACHINE names, or else the defaults.
  static Machine current();
  std::string to_json() const;
};

}  // namespace einloom
