#include "einloom/runtime/explain_text.h"

#include <fmt/core.h>

#include <ranges>

#include "einloom/search/footprint.h"

namespace einloom {
namespace {

using search::in_binary_units;

// The rest are small beside these.
constexpr int kListedDuplicates = 8;

std::string section(const std::string& title, const std::string& lines) {
  return title + (lines.empty() ? ": none\n" : ":\n" + lines);
}

std::string list(const std::vector<Explanation::Stored>& tensors) {
  std::string text;
  for (const Explanation::Stored& each : tensors) {
    text += fmt::format("  {} {}: {}, {} each\n", each.name, each.type, each.split,
                        in_binary_units(each.bytes));
  }
  return text;
}

std::string list(const std::vector<Explanation::Transfer>& collectives) {
  std::string text;
  for (const auto& [kind, tensor, shape, cause, bytes, seconds, times] : collectives) {
    text += fmt::format("  {} of {} {}: {} bytes, {}{}; {}\n", kind, tensor, to_string(shape),
                        bytes, in_time_units(seconds),
                        times == 1 ? "" : fmt::format(", {} times", times), cause);
  }
  return text;
}

std::string list(const std::vector<Explanation::Duplicate>& duplicates) {
  std::string text;
  for (const auto& [operation, over, copies, count, flops] :
       duplicates | std::views::take(kListedDuplicates)) {
    text +=
        fmt::format("  {}{}: {:.3g} flops, the same on {} processors along {}\n",
                    count > 1 ? fmt::format("{} x ", count) : "", operation, flops, copies, over);
  }
  if (duplicates.size() > kListedDuplicates) {
    text += fmt::format("  and {} smaller kinds\n", duplicates.size() - kListedDuplicates);
  }
  return text;
}

std::string list(const std::vector<search::Candidate>& others, double own_seconds) {
  std::string text;
  for (const auto& [mesh_shape, layout, seconds, peak_bytes] : others) {
    text += fmt::format("  \"{}\" on {}: {} ({:+.1f}%), {}\n", to_string(layout),
                        to_string(mesh_shape), in_time_units(seconds),
                        100 * (seconds / own_seconds - 1), in_binary_units(peak_bytes));
  }
  return text;
}

}  // namespace

std::string in_time_units(double seconds) {
  if (seconds >= 0.9995) return fmt::format("{:.{}f} s", seconds, seconds < 100 ? 2 : 0);
  if (seconds >= 0.9995e-3) return fmt::format("{:.3g} ms", seconds * 1e3);
  return fmt::format("{:.3g} us", seconds * 1e6);
}

std::string memory_owner(const Explanation& explanation) {
  if (explanation.local_processors == 1) return "one processor";
  return fmt::format("this process ({} processors)", explanation.local_processors);
}

double duplicated_share(const Explanation& explanation) {
  double flops = 0;
  for (const Explanation::Duplicate& duplicate : explanation.duplicates) flops += duplicate.flops;
  return flops == 0 ? 0 : flops / explanation.flops;
}

std::string to_string(const Explanation& explanation) {
  const Explanation& e = explanation;
  std::string text = fmt::format(
      "Mesh {}, layout \"{}\"\n"
      "Predicted time: {} ({} computing {:.3g} flops, {} receiving {})\n"
      "Peak memory of {}: {} bytes, or {} ({} in variables, {} in temporaries)\n",
      to_string(e.mesh_shape), to_string(e.layout), in_time_units(e.seconds()),
      in_time_units(e.compute_seconds), e.flops, in_time_units(e.exchange_seconds),
      in_binary_units(e.received_bytes), memory_owner(e), e.peak_bytes(),
      in_binary_units(e.peak_bytes()), in_binary_units(e.variable_bytes),
      in_binary_units(e.arena_bytes));
  text += section("Variables", list(e.variables));
  text += section("Largest temporaries", list(e.temporaries));
  text += section("Collectives, with what the busiest processor receives", list(e.collectives));
  text +=
      section(fmt::format("Duplicated compute, {:.1f}% of the flops", 100 * duplicated_share(e)),
              list(e.duplicates));
  text += section(e.others_are_exact ? "The fastest other layouts"
                                     : "Other layouts, from a search that ran out of steps",
                  list(e.others, e.seconds()));
  return text;
}

}  // namespace einloom
