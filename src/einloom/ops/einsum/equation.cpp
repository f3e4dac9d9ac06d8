#include "einloom/ops/einsum/equation.h"

#include <algorithm>
#include <bit>

#include "einloom/base/fail.h"

namespace einloom {
namespace {

constexpr int kFirstNonAscii = 0x80;

bool is_label(int code) {
  return (code >= 'a' && code <= 'z') || (code >= 'A' && code <= 'Z') || code >= kFirstNonAscii;
}

std::vector<int> decode_utf8(std::string_view text) {
  std::vector<int> codes;
  codes.reserve(text.size());
  for (std::size_t at = 0; at < text.size();) {
    const auto lead = static_cast<unsigned char>(text[at++]);
    const int length = std::countl_one(lead);
    int code = lead & (0x7f >> length);
    bool valid = length != 1 && length <= 4;
    for (int i = 1; valid && i < length; ++i, ++at) {
      valid = at < text.size() && (text[at] & 0xc0) == 0x80;
      if (valid) code = code << 6 | (text[at] & 0x3f);
    }
    if (!valid) fail("einsum: the equation is not valid UTF-8.");
    codes.push_back(code);
  }
  return codes;
}

void append_utf8(std::string& text, int code) {
  if (code < kFirstNonAscii) return text.push_back(static_cast<char>(code));
  const int continuations = 1 + (code >= 0x800) + (code >= 0x10000);
  text.push_back(static_cast<char>(0xff80 >> continuations | code >> 6 * continuations));
  for (int i = continuations; i-- > 0;) {
    text.push_back(static_cast<char>(0x80 | (code >> 6 * i & 0x3f)));
  }
}

[[noreturn]] void fail_at(std::span<const int> codes, std::size_t at, std::string_view problem) {
  constexpr std::size_t kContext = 40;  // Characters on each side, so that the line doesn't wrap.
  const std::size_t begin = at - std::min(at, kContext);
  std::string line;
  for (std::size_t i = begin; i < std::min(codes.size(), at + kContext); ++i) {
    append_utf8(line, codes[i] < ' ' ? '?' : codes[i]);
  }
  fail("einsum: {}\n  {}\n  {}^", problem, line, std::string(at - begin, ' '));
}

std::vector<int> sorted_labels(const std::vector<Subscripts>& terms) {
  std::vector<int> labels;
  for (const Subscripts& term : terms) labels.insert(labels.end(), term.begin(), term.end());
  std::ranges::sort(labels);
  return labels;
}

Subscripts implicit_output(const std::vector<int>& sorted) {
  Subscripts output{kEllipsis};
  for (auto run = sorted.begin(); run != sorted.end();) {
    const auto end = std::upper_bound(run, sorted.end(), *run);
    if (end - run == 1 && *run != kEllipsis) output.push_back(*run);
    run = end;
  }
  return output;
}

}  // namespace

Equation parse_equation(std::string_view text) {
  const std::vector<int> codes = decode_utf8(text);
  const auto code_at = [&](std::size_t at) { return at < codes.size() ? codes[at] : 0; };

  Equation equation;
  Subscripts* term = &equation.operands.emplace_back();
  std::vector<int> operand_labels;
  for (std::size_t at = 0; at < codes.size(); ++at) {
    const int code = codes[at];
    const bool in_output = term == &equation.output;
    if (is_label(code)) {
      if (in_output && !std::ranges::binary_search(operand_labels, code)) {
        fail_at(codes, at,
                fmt::format("no operand has the output's label \"{}\".", spell({&code, 1})));
      }
      term->push_back(code);
    } else if (code == '.') {
      if (code_at(at + 1) != '.' || code_at(at + 2) != '.') {
        fail_at(codes, at, "a \".\" must be part of an ellipsis, \"...\".");
      }
      if (std::ranges::count(*term, kEllipsis) > 0) {
        fail_at(codes, at, "a term may have only one ellipsis.");
      }
      term->push_back(kEllipsis);
      at += 2;
    } else if (code == ',') {
      if (in_output) fail_at(codes, at, "there may be only one output.");
      if (equation.operands.size() == kMaxOperands) {
        fail("einsum: an equation may have at most {} operands.", kMaxOperands);
      }
      term = &equation.operands.emplace_back();
    } else if (code == '-' && code_at(at + 1) == '>') {
      if (in_output) fail_at(codes, at, "there may be only one \"->\".");
      operand_labels = sorted_labels(equation.operands);
      term = &equation.output;
      ++at;
    } else if (code == '-' || code == '>') {
      fail_at(codes, at, "expected \"->\".");
    } else if (code != ' ') {
      fail_at(codes, at, "a label must be a letter.");
    }
  }
  if (term != &equation.output) equation.output = implicit_output(sorted_labels(equation.operands));
  return equation;
}

int numbered_label(int number) {
  constexpr int kLetters = 26;
  constexpr int kFirstAccented = 0xc0;
  constexpr int kFirstSurrogate = 0xd800;
  constexpr int kSurrogates = 0x800;
  if (number < 0 || number >= kMaxLabelNumber) {
    fail("einsum: the label {} is not in the range [0, {}).", number, kMaxLabelNumber);
  }
  if (number < kLetters) return 'A' + number;
  if (number < 2 * kLetters) return 'a' + number - kLetters;
  const int code = kFirstAccented + number - 2 * kLetters;
  return code < kFirstSurrogate ? code : code + kSurrogates;
}

std::string equation_from_sublists(std::span<const std::vector<int>> operands,
                                   const std::optional<std::vector<int>>& output) {
  std::string text;
  const auto append = [&](const std::vector<int>& numbers) {
    for (const int number : numbers) {
      number == kEllipsis ? void(text += "...") : append_utf8(text, numbered_label(number));
    }
  };
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (i > 0) text += ',';
    append(operands[i]);
  }
  if (output) {
    text += "->";
    append(*output);
  }
  return text;
}

std::string spell(std::span<const int> subscripts) {
  std::string text;
  for (const int code : subscripts)
    code == kEllipsis ? void(text += "...") : append_utf8(text, code);
  return text;
}

}  // namespace einloom
