#include "einloom/runtime/profiler.h"

#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "einloom/base/fail.h"
#include "einloom/program/program.h"

namespace einloom {
namespace {

using nlohmann::json;

// Enough to see the steady state, while a long run's file stays small enough to open.
constexpr int kMostCalls = 100;

constexpr std::string_view kStart =
    R"({"traceEvents":[{"ph":"M","name":"trace","pid":0,"args":{"name":"Einloom"}})";
constexpr std::string_view kEnd = "\n]}\n";

double microseconds(Trace::Clock::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

std::string entry(const json& event) {
  return ",\n" + event.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace

Profiler::Profiler(io::Path path, int rank, Communicator& callers)
    : path_(std::move(path)), rank_(rank), callers_(callers) {
  if (callers_.rank() > 0) return;
  if (rank > 0) path_.replace_extension(fmt::format("{}{}", rank, path_.extension().string()));
  path_ = std::filesystem::absolute(path_);
  if (!(std::ofstream(path_) << kStart << kEnd << std::flush)) {
    fail<OSError>("cannot write the profile {}", path_.string());
  }
  const io::File must_be_regular(path_, io::File::Mode::Update);
  is_writing_ = true;
}

void Profiler::learn_names(const GraphData& graph) {
  const std::scoped_lock lock(names_mutex_);
  while (names_.size() < graph.nodes.size()) {
    names_.push_back(graph.name_of(graph.nodes[names_.size()].results[0]));
  }
}

bool Profiler::is_recording() const { return calls_ < kMostCalls; }

void Profiler::write(const Trace& trace) {
  std::string text;
  if (calls_++ == 0) {
    const json label{{"name", fmt::format("rank {}", rank_)}};
    text = entry({{"ph", "M"}, {"name", "process_name"}, {"pid", rank_}, {"args", label}});
  }
  const std::scoped_lock lock(names_mutex_);
  for (const auto& [instruction, begin, end] : trace.events) {
    // Counted from the epoch, a double would lose the fractions of a microsecond.
    const auto start = begin - std::chrono::floor<std::chrono::years>(begin);
    const std::string kind = name_of(*instruction);
    const json details{{"call", calls_}, {"extents", instruction->extents}, {"does", kind}};
    text += entry({{"ph", "X"},
                   {"name", instruction->node < 0 ? kind : names_[instruction->node] + ": " + kind},
                   {"cat", is_collective(*instruction) ? "communication" : "compute"},
                   {"pid", rank_},
                   {"tid", 0},
                   {"ts", microseconds(start)},
                   {"dur", microseconds(end - begin)},
                   {"args", details}});
  }
  const std::vector<std::string> parts = callers_.gather(text);
  if (!is_writing_) return;
  text.clear();
  for (const std::string& part : parts) text += part;
  try {
    const io::File file(path_, io::File::Mode::Update);
    file.write(file.size() - std::ssize(kEnd), io::bytes_of(text.append(kEnd)));
  } catch (const OSError& error) {
    is_writing_ = false;
    failure_ = error.what();
  }
}

void Profiler::report_failure() {
  if (!failure_.empty())
    fail<OSError>("the profile has ended early: {}", std::exchange(failure_, {}));
}

}  // namespace einloom
