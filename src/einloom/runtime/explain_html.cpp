#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "einloom/runtime/explain_text.h"
#include "einloom/search/footprint.h"

namespace einloom {
namespace {

using search::in_binary_units;

// Wider than this, a step of the chart would be under two pixels.
constexpr std::size_t kChartSteps = 400;
// The text lists everything; the page shows what matters most.
constexpr std::size_t kRows = 12;

// Every rule starts with the page's class, so that a notebook around it keeps its own look.
constexpr std::string_view kStyle = R"(
.einloom{font:14px/1.45 system-ui,sans-serif;color:#1d2530;background:#fff;max-width:960px;
margin:auto;padding:16px 20px;overflow-wrap:anywhere}
.einloom h1{font-size:20px;margin:0 0 2px}.einloom h2{font-size:16px;margin:26px 0 4px}
.einloom p{margin:0 0 8px}.einloom p,.einloom small{color:#5a6675}.einloom small{display:block}
.einloom code{font:13px ui-monospace,monospace;color:#1d2530;background:none}
.einloom .cards{display:grid;grid-template-columns:repeat(auto-fill,minmax(215px,1fr));gap:10px}
.einloom .cards>div{border:1px solid #d9dfe7;border-radius:6px;padding:8px 12px}
.einloom strong{display:block;font-size:22px}
.einloom table{border-collapse:collapse;width:100%;font-size:13px}
.einloom th,.einloom td{text-align:left;padding:4px 8px;border-bottom:1px solid #e6eaf0}
.einloom .n{text-align:right;white-space:nowrap}
.einloom .bar{height:10px;min-width:1px;background:#3b76c4;border-radius:2px}
.einloom svg{width:100%;display:block}.einloom text{font-size:11px;fill:#1d2530}
)";

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const bool is_markup = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    result += is_markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return result;
}

// Lets a narrow card break a shape after its commas.
std::string with_breaks(std::string_view html) {
  std::string result;
  for (const char c : html) result += c == ',' ? ",<wbr>" : std::string(1, c);
  return result;
}

std::string code(std::string_view text) { return "<code>" + escaped(text) + "</code>"; }

std::string bar(double value, double most) {
  return fmt::format(R"(<td style="width:16%"><div class="bar" style="width:{:.1f}%"></div></td>)",
                     most > 0 ? 100 * value / most : 0);
}

std::string and_more(std::size_t count, std::string_view what) {
  return count > kRows ? fmt::format("<p>The text lists {} more {}.</p>", count - kRows, what) : "";
}

std::string summary(const Explanation& e) {
  const auto card = [](std::string_view title, const std::string& figure, const std::string& note) {
    return fmt::format("<div>{}<strong>{}</strong><small>{}</small></div>", title, figure, note);
  };
  return fmt::format(
      R"(<h1>Plan for {} processor{}</h1><p>Mesh {}, layout {}</p><div class="cards">{}{}{}{}</div>)",
      e.mesh_shape.size(), e.mesh_shape.size() == 1 ? "" : "s", code(to_string(e.mesh_shape)),
      code('"' + to_string(e.layout) + '"'),
      card("Predicted time", in_time_units(e.seconds()),
           in_time_units(e.compute_seconds) + " computing"),
      card("Peak memory", in_binary_units(e.peak_bytes()), "of " + memory_owner(e)),
      card("Received per processor", in_binary_units(e.received_bytes),
           "in " + in_time_units(e.exchange_seconds)),
      card("Duplicated compute", fmt::format("{:.1f}%", 100 * duplicated_share(e)),
           fmt::format("of {:.3g} flops", e.flops)));
}

std::string tile_picture(const Explanation::Stored& tensor) {
  constexpr double kLeft = 16, kTop = 16, kWidth = 176, kHeight = 104;
  const auto side = [&](int axis, Index shown, Index all) {
    if (axis < 0) return std::string();
    return escaped(tensor.shape[axis].name) +
           (shown < all ? fmt::format(": {} of {}", shown, all) : "");
  };
  const Index rows = std::ssize(tensor.tiles);
  const Index columns = std::ssize(tensor.tiles[0]);
  std::string svg = fmt::format(
      R"svg(<svg viewBox="0 0 194 122"><g text-anchor="middle"><text x="{}" y="11">{}</text>)svg"
      R"svg(<text transform="translate(11 {}) rotate(-90)">{}</text>)svg",
      kLeft + kWidth / 2, side(tensor.across, columns, tensor.columns), kTop + kHeight / 2,
      side(tensor.down, rows, tensor.rows));
  const double width = kWidth / columns, height = kHeight / rows;
  for (Index row = 0; row < rows; ++row) {
    for (Index column = 0; column < columns; ++column) {
      const auto& [box, processors] = tensor.tiles[row][column];
      const auto label = [&](Index count) {
        return fmt::format("{}{}", fmt::join(processors | std::views::take(count), " "),
                           count < tensor.copies ? "&#8230;" : "");
      };
      const auto letters = static_cast<Index>(std::to_string(processors.back()).size()) + 1;
      const Index fitting = std::clamp<Index>(width / 7 / letters, 1, std::ssize(processors));
      std::vector<std::string> ranges;
      for (const auto [begin, end] : box) ranges.push_back(fmt::format("{}:{}", begin, end));
      // Steps of the golden angle keep the hues of neighbours apart.
      svg += fmt::format(
          R"svg(<g><title>[{}] on {}</title><rect x="{:.1f}" y="{:.1f}" width="{:.1f}" )svg"
          R"svg(height="{:.1f}" stroke="#fff" fill="hsl({},{}%,85%)"/>)svg"
          R"svg(<text x="{:.1f}" y="{:.1f}">{}</text></g>)svg",
          fmt::join(ranges, ", "), label(std::ssize(processors)), kLeft + column * width,
          kTop + row * height, width, height, (212 + processors[0] * 137) % 360,
          is_empty(box) ? 0 : 65, kLeft + (column + 0.5) * width, kTop + (row + 0.5) * height + 4,
          is_empty(box) ? "empty" : label(fitting));
    }
  }
  return svg + "</g></svg>";
}

// Tensors of one type and split share a picture.
std::string tiles(std::string_view title, const std::vector<Explanation::Stored>& tensors) {
  std::map<std::string, std::vector<const Explanation::Stored*>> alike;
  for (const Explanation::Stored& each : tensors) alike[each.type + each.split].push_back(&each);
  std::vector<std::vector<const Explanation::Stored*>> groups;
  groups.reserve(alike.size());
  for (auto& [key, group] : alike) groups.push_back(std::move(group));
  std::ranges::stable_sort(groups, std::greater(),
                           [](const auto& group) { return group[0]->bytes * std::ssize(group); });
  std::string cards;
  for (const auto& group : groups | std::views::take(kRows)) {
    const Explanation::Stored& first = *group[0];
    cards += fmt::format(
        "<div>{}{}{}<small>{}</small><small>{}; {} a tile{}</small></div>", code(first.name),
        group.size() > 1 ? fmt::format(" and {} alike", group.size() - 1) : "", tile_picture(first),
        with_breaks(escaped(first.type)), escaped(first.split), in_binary_units(first.bytes),
        first.copies > 1 ? fmt::format(", {} copies", first.copies) : "");
  }
  if (cards.empty()) return "";
  return fmt::format(R"(<h2>{}</h2><p>Each tile names the processors that hold it.</p>)"
                     R"(<div class="cards">{}</div>{})",
                     title, cards, and_more(groups.size(), "kinds"));
}

std::string memory_chart(const Explanation& e) {
  if (e.timeline.empty() || e.peak_bytes() == 0) return "";
  constexpr double kLeft = 76, kWidth = 840, kTop = 10, kHeight = 150;
  const auto y_of = [&](Index bytes) {
    return kTop + kHeight * (1 - 1.0 * bytes / e.peak_bytes());
  };
  const std::size_t steps = std::min(kChartSteps, e.timeline.size());
  const double width = kWidth / steps;
  const double base = y_of(e.variable_bytes);
  std::string svg = fmt::format(
      R"(<svg viewBox="0 0 920 182"><rect x="{}" y="{:.1f}" width="{}" height="{:.1f}" )"
      R"(fill="#f0b35f"/><g fill="#3b76c4" shape-rendering="crispEdges">)",
      kLeft, base, kWidth, kTop + kHeight - base);
  for (std::size_t step = 0; step < steps; ++step) {
    const auto at = [&](std::size_t i) {
      return e.timeline.begin() + i * e.timeline.size() / steps;
    };
    const auto& [tensor, bytes] =
        *std::ranges::max_element(at(step), at(step + 1), {}, &Explanation::Moment::bytes);
    const double top = y_of(e.variable_bytes + bytes);
    svg += fmt::format(
        R"(<rect x="{:.2f}" y="{:.1f}" width="{:.2f}" height="{:.1f}"><title>{}: {}</title></rect>)",
        kLeft + step * width, top, width + 0.1, base - top, escaped(tensor),
        in_binary_units(bytes));
  }
  svg += "</g>";
  for (const Index bytes : {Index{0}, e.peak_bytes() / 2, e.peak_bytes()}) {
    svg +=
        fmt::format(R"(<path d="M{} {:.1f}h{}" stroke="#5a6675" stroke-dasharray="2 4"/>)"
                    R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)",
                    kLeft, y_of(bytes), kWidth, kLeft - 6, y_of(bytes) + 4, in_binary_units(bytes));
  }
  return fmt::format(
      R"(<h2>Memory over the step</h2><p><span style="color:#f0b35f">&#9632;</span> Variables take )"
      R"({}. <span style="color:#3b76c4">&#9632;</span> Temporaries share an arena of {}.</p>{})"
      R"(<text x="{}" y="177" text-anchor="middle">{} instructions, in order</text></svg>)",
      in_binary_units(e.variable_bytes), in_binary_units(e.arena_bytes), svg, kLeft + kWidth / 2,
      e.timeline.size());
}

std::string collectives(const Explanation& e) {
  std::map<std::string, Explanation::Transfer> alike;
  for (const Explanation::Transfer& each : e.collectives) {
    const std::string key = fmt::format("{} {} {}", each.kind, to_string(each.shape), each.bytes);
    const auto [entry, is_new] = alike.try_emplace(key, each);
    if (!is_new) entry->second.times += each.times;
  }
  if (alike.empty()) return "<h2>Collectives</h2><p>None.</p>";
  std::vector<const Explanation::Transfer*> groups;
  groups.reserve(alike.size());
  for (const auto& [key, group] : alike) groups.push_back(&group);
  const auto total = [](const Explanation::Transfer* each) { return each->seconds * each->times; };
  std::ranges::stable_sort(groups, std::greater(), total);
  std::string rows;
  for (const Explanation::Transfer* each : groups | std::views::take(kRows)) {
    rows += fmt::format(R"(<tr><td>{}</td><td>{}<small>{}: {}</small></td><td class="n">{}</td>)"
                        R"(<td class="n">{}</td><td class="n">{}</td>{}</tr>)",
                        escaped(each->kind), code(to_string(each->shape)), escaped(each->tensor),
                        escaped(each->cause), each->times, in_binary_units(each->bytes),
                        in_time_units(total(each)), bar(total(each), total(groups[0])));
  }
  return fmt::format(
      R"(<h2>Collectives</h2><table><tr><th>Kind</th><th>Shape, and the first such tensor</th>)"
      R"(<th class="n">Times</th><th class="n">Each receives</th><th class="n">In all</th>)"
      "<th></th></tr>{}</table>{}",
      rows, and_more(groups.size(), "kinds"));
}

std::string duplicates(const Explanation& e) {
  std::string rows;
  for (const auto& [operation, over, copies, count, flops] :
       e.duplicates | std::views::take(kRows / 3)) {
    rows += fmt::format(R"(<tr><td>{}</td><td>{} processors along {}</td><td class="n">{}</td>)"
                        R"(<td class="n">{:.3g}</td>{}</tr>)",
                        code(operation), copies, escaped(over), count, flops,
                        bar(flops, e.duplicates[0].flops));
  }
  if (rows.empty()) return "";
  return R"(<h2>The costliest duplicated compute</h2><table><tr><th>Operation</th>)"
         R"(<th>The same on</th><th class="n">Times</th><th class="n">Flops</th><th></th></tr>)" +
         rows + "</table>";
}

std::string others(const Explanation& e) {
  if (e.others.empty()) return "";
  const double slowest = std::max(e.seconds(), e.others.back().seconds);
  const auto row = [&](const search::Candidate& each, std::string_view note) {
    return fmt::format(
        R"(<tr><td>{}{}</td><td style="white-space:nowrap">{}</td><td class="n">{}</td>)"
        R"(<td class="n">{}</td>{}</tr>)",
        code('"' + to_string(each.layout) + '"'), note, code(to_string(each.mesh_shape)),
        in_binary_units(each.peak_bytes), in_time_units(each.seconds), bar(each.seconds, slowest));
  };
  std::string rows = row({e.mesh_shape, e.layout, e.seconds(), e.peak_bytes()}, " (this plan)");
  for (const search::Candidate& other : e.others) rows += row(other, "");
  return fmt::format(
      R"(<h2>The fastest other layouts</h2>{}<table><tr><th>Layout</th><th>Mesh</th>)"
      R"(<th class="n">Memory</th><th class="n">Time</th><th></th></tr>{}</table>)",
      e.others_are_exact ? "" : "<p>The search ran out of steps, so some may be missing.</p>",
      rows);
}

}  // namespace

std::string to_html(const Explanation& explanation) {
  return fmt::format(
      R"(<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><title>Einloom plan</title>)"
      R"(<meta name="viewport" content="width=device-width"><style>{}</style></head><body>)"
      R"(<div class="einloom tex2jax_ignore mathjax_ignore">{}{}{}{}{}{}{}</div></body></html>)",
      kStyle, summary(explanation), tiles("Variables", explanation.variables),
      tiles("The largest temporaries", explanation.temporaries), memory_chart(explanation),
      collectives(explanation), duplicates(explanation), others(explanation));
}

}  // namespace einloom
