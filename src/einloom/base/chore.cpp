#include "einloom/base/chore.h"

#include <utility>

namespace einloom {
namespace {

// Looking for messages takes about a hundredth of this, and a socket's buffer lasts longer.
constexpr std::chrono::microseconds kInterval{100};

thread_local Chore* innermost = nullptr;

}  // namespace

Chore::Chore(std::function<void()> work)
    : work_(std::move(work)), outer_(std::exchange(innermost, this)) {}

Chore::~Chore() { innermost = outer_; }

void Chore::attend() {
  Chore* chore = innermost;
  if (chore == nullptr || std::chrono::steady_clock::now() < chore->due_) return;
  chore->work_();
  chore->due_ = std::chrono::steady_clock::now() + kInterval;
}

}  // namespace einloom
