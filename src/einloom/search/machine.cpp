#include "einloom/search/machine.h"

#include <cmath>
#include <cstdlib>

#include "einloom/io/file.h"
#include "einloom/io/json.h"

namespace einloom {
namespace {

using io::Json;

// Thousands of times any real description.
constexpr Index kLargestFile = 1 << 20;

// The range keeps every sum and quotient of a prediction finite, and whole numbers inside an Index.
double number_from(const std::string& key, const Json& json, double least = 1) {
  if (!json.is_number() || json.get<double>() < least || json.get<double>() > 1e18) {
    fail(R"("{}" is {:.40}, but must be a number from {} to 1e18.)", key, json.dump(), least);
  }
  return json.get<double>();
}

const Json::object_t& fields_of(const std::string& key, const Json& json) {
  if (!json.is_object()) fail(R"("{}" must be an object.)", key);
  return json.get_ref<const Json::object_t&>();
}

Link link_from(const std::string& name, const Json& json, Link link) {
  for (const auto& [key, value] : fields_of(name, json)) {
    if (key == "latency") {
      link.latency = number_from(key, value, 0);
    } else if (key == "bandwidth") {
      link.bandwidth = number_from(key, value);
    } else {
      fail(R"("{}" has a "latency" and a "bandwidth", but no "{}".)", name, key);
    }
  }
  return link;
}

Machine machine_from(const std::string& text) {
  const Json object = io::parse_object(text);
  Machine machine;
  machine.link = link_from("link", object.value("link", Json::object()), {});
  for (const auto& [key, value] : fields_of("", object)) {
    if (key == "flops") {
      machine.flops = number_from(key, value);
    } else if (key == "memory_bandwidth") {
      machine.memory_bandwidth = number_from(key, value);
    } else if (key == "memory") {
      machine.memory = static_cast<Index>(number_from(key, value));
    } else if (key == "processors_per_host") {
      const double count = number_from(key, value);
      if (count != std::floor(count)) fail(R"("{}" is {}, but must be whole.)", key, count);
      machine.processors_per_host = static_cast<Index>(count);
    } else if (key == "host_link") {
      if (!object.contains("processors_per_host")) {
        fail(R"("host_link" needs "processors_per_host", to say which processors it joins.)");
      }
      machine.host_link = link_from(key, value, {});
    } else if (key == "axes") {
      for (const auto& [name, link] : fields_of(key, value)) {
        machine.axes[name] = link_from(name, link, machine.link);
      }
    } else if (key != "link") {
      fail(R"(it has no field "{}", only flops, memory_bandwidth, memory, link, )"
           "processors_per_host, host_link and axes.",
           key);
    }
  }
  return machine;
}

nlohmann::ordered_json json_of(const Link& link) {
  return {{"latency", link.latency}, {"bandwidth", link.bandwidth}};
}

}  // namespace

const Link& Machine::link_of(const Shape& mesh_shape, int axis) const {
  if (const auto own = axes.find(mesh_shape[axis].name); own != axes.end()) return own->second;
  Index span = 1;
  for (int inner = axis; inner < mesh_shape.ndims(); ++inner) span *= mesh_shape[inner].size;
  const bool in_host = mesh_shape.size() <= processors_per_host || processors_per_host % span == 0;
  return in_host ? host_link : link;
}

Machine Machine::from_json(const std::string& text) {
  return io::explained("the machine's description is wrong", [&] { return machine_from(text); });
}

Machine Machine::load(const std::string& path) {
  const io::File file(path, io::File::Mode::Read);
  return io::explained(path + " doesn't describe a machine", [&] {
    if (file.size() > kLargestFile) fail("it has more than {} bytes.", kLargestFile);
    return machine_from(file.read_text(0, file.size()));
  });
}

Machine Machine::current() {
  const char* path = std::getenv("EINLOOM_MACHINE");
  return path != nullptr && *path != '\0' ? load(path) : Machine();
}

std::string Machine::to_json() const {
  nlohmann::ordered_json json{
      {"flops", flops}, {"memory_bandwidth", memory_bandwidth}, {"link", json_of(link)}};
  if (memory) json["memory"] = *memory;
  if (processors_per_host > 1) {
    json["processors_per_host"] = processors_per_host;
    json["host_link"] = json_of(host_link);
  }
  for (const auto& [name, own] : axes) json["axes"][name] = json_of(own);
  return json.dump(2);
}

}  // namespace einloom
