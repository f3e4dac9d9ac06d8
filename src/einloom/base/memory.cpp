#include "einloom/base/memory.h"

#include <pthread.h>
#include <sys/mman.h>

#include <chrono>
#include <cstdint>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>

#include "einloom/base/fail.h"
#include "einloom/base/system_limits.h"

namespace einloom {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Index kAddressSpace = Index{1} << 56;
constexpr Index kHugePage = Index{2} << 20;
// Below half a huge page, rounding up would waste most of a block, and malloc reuses memory well.
constexpr Index kLargeBlock = kHugePage / 2;
// Asking the system what is free takes about 0.1 ms, a small part of touching this much.
constexpr Index kCheckedBlock = Index{32} << 20;
// Long enough to span the other work in a loop; short enough that an idle process looks idle.
constexpr auto kKeepFor = std::chrono::seconds(2);

struct Mapping {
  std::byte* data = nullptr;
  Index bytes = 0;
};

Mapping map_huge_pages(Index bytes) {
  // Only aligned ranges get huge pages, so map one more and trim both ends.
  void* start =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return {};
  const Index lead = -reinterpret_cast<std::uintptr_t>(start) % kHugePage;
  std::byte* data = static_cast<std::byte*>(start) + lead;
  if (lead > 0) munmap(start, lead);
  munmap(data + bytes, kHugePage - lead);
  madvise(data, bytes, MADV_HUGEPAGE);
  return {data, bytes};
}

// Freed mappings, kept because the first touch of a new page costs several times a write to it.
class MappingCache {
 public:
  // Never destroyed: blocks may be freed while the process exits.
  static MappingCache& instance() {
    static auto* const cache = new MappingCache;
    return *cache;
  }

  // The newest mapping that fits and wastes at most a quarter: it is the likeliest to be in cache.
  Mapping take(Index bytes) {
    const std::scoped_lock lock(mutex_);
    for (auto entry = entries_.end(); entry != entries_.begin();) {
      const Mapping mapping = (--entry)->mapping;
      if (mapping.bytes < bytes || mapping.bytes > bytes + bytes / 4) continue;
      entries_.erase(entry);
      bytes_ -= mapping.bytes;
      return mapping;
    }
    return {};
  }

  void put(Mapping mapping) noexcept {
    const std::scoped_lock lock(mutex_);
    if (mapping.bytes > capacity_ || !try_to_keep(mapping)) munmap(mapping.data, mapping.bytes);
    while (bytes_ > capacity_) drop_oldest();
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    while (!entries_.empty()) drop_oldest();
  }

  Index bytes() {
    const std::scoped_lock lock(mutex_);
    return bytes_;
  }

 private:
  struct Entry {
    Mapping mapping;
    Clock::time_point expiry;
  };

  MappingCache() {
    pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                   [] {
                     instance().sweeping_ = false;  // A child inherits no threads.
                     instance().mutex_.unlock();
                     instance().clear();
                   });
  }

  bool try_to_keep(Mapping mapping) noexcept {
    try {
      if (!sweeping_) std::thread([this] { sweep(); }).detach();
      sweeping_ = true;
      entries_.push_back({mapping, Clock::now() + kKeepFor});
    } catch (const std::exception&) {
      return false;
    }
    bytes_ += mapping.bytes;
    return true;
  }

  void drop_oldest() {
    const Mapping mapping = entries_.front().mapping;
    entries_.pop_front();
    bytes_ -= mapping.bytes;
    munmap(mapping.data, mapping.bytes);
  }

  // Runs on a thread of its own, which ends when the cache is empty.
  void sweep() {
    for (auto next = Clock::now() + kKeepFor;;) {
      std::this_thread::sleep_until(next);
      const std::scoped_lock lock(mutex_);
      while (!entries_.empty() && entries_.front().expiry <= Clock::now()) drop_oldest();
      sweeping_ = !entries_.empty();
      if (!sweeping_) return;
      next = entries_.front().expiry;
    }
  }

  const Index capacity_ = available_memory().value_or(0) / 8;
  std::mutex mutex_;
  std::list<Entry> entries_;  // Oldest first.
  Index bytes_ = 0;
  bool sweeping_ = false;
};

// Linux grants more than it has, and kills the process that touches it. So ask first.
Mapping map_if_available(Index bytes) {
  if (bytes >= kCheckedBlock && bytes > available_memory().value_or(bytes)) return {};
  return map_huge_pages(bytes);
}

Block allocate_large(Index bytes) {
  MappingCache& cache = MappingCache::instance();
  Mapping mapping = cache.take(bytes);
  if (mapping.data == nullptr) mapping = map_if_available(bytes);
  if (mapping.data == nullptr) {
    cache.clear();
    mapping = map_if_available(bytes);
  }
  if (mapping.data == nullptr) throw std::bad_alloc();
  return {mapping.data, [mapping](std::byte*) { MappingCache::instance().put(mapping); }};
}

// The reference count and the bytes share one allocation.
Block allocate_small(Index bytes) {
  auto owner = std::make_shared_for_overwrite<std::byte[]>(bytes + kAlignment);
  std::byte* data = owner.get() + -reinterpret_cast<std::uintptr_t>(owner.get()) % kAlignment;
  return {std::move(owner), data};
}

}  // namespace

Block allocate(Index bytes, std::string_view purpose) {
  try {
    if (bytes < 0 || bytes > kAddressSpace) throw std::bad_alloc();
    return bytes < kLargeBlock ? allocate_small(bytes) : allocate_large(round_up(bytes, kHugePage));
  } catch (const std::bad_alloc&) {
    constexpr double kGibibyte = 1 << 30;
    fail<MemoryError>("cannot allocate {} bytes ({:.2f} GiB) for {}: {:.2f} GiB is available.",
                      bytes, bytes / kGibibyte, purpose,
                      available_memory().value_or(0) / kGibibyte);
  }
}

Index cached_bytes() { return MappingCache::instance().bytes(); }

void release_cached_memory() { MappingCache::instance().clear(); }

Index byte_count(DType dtype, std::span<const Index> shape) {
  const Index count = element_count(shape);
  if (count > kAddressSpace / size_of(dtype)) {
    fail<MemoryError>("a {} array of shape {} is too large for any memory.", name_of(dtype),
                      to_string(shape));
  }
  return count * size_of(dtype);
}

}  // namespace einloom
