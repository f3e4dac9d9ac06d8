#include "einloom/base/memory.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>

#include "einloom/base/fail.h"
#include "einloom/base/sanitizers.h"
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
// Smaller blocks are checked together, once they have taken this share of what was last free: small
// enough to leave room for other processes' growth meanwhile.
constexpr Index kUncheckedShare = 16;
// A block below this is like any other small object, and not worth an atomic operation.
constexpr Index kCountedBlock = 4096;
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

// All the mappings. Freed ones are kept, because the first touch of a new page costs several times
// a write to it.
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

  // Linux grants more than it has, and kills the process that touches it. So ask first, and count
  // what earlier mappings have yet to touch. Returns the bytes that are missing.
  Index shortfall(Index bytes) {
    if (bytes < kCheckedBlock && unchecked_.fetch_sub(bytes) >= bytes) return 0;
    const std::optional<Index> available = available_memory();
    if (!available) return 0;
    const std::scoped_lock lock(mutex_);
    Index spare = *available - bytes - fresh_bytes_;
    // Looking at every page is slower, so that waits until memory seems short.
    if (spare < kCheckedBlock * kUncheckedShare) spare = *available - bytes - count_untouched();
    unchecked_ = std::max<Index>(spare, 0) / kUncheckedShare;
    return std::max<Index>(-spare, 0);
  }

  Mapping map(Index bytes) {
    const std::scoped_lock lock(mutex_);
    const Mapping mapping = map_huge_pages(bytes);
    if (mapping.data == nullptr) return {};
    fresh_.emplace(mapping.data, bytes);
    fresh_bytes_ += bytes;
    return mapping;
  }

  void put(Mapping mapping) noexcept {
    const std::scoped_lock lock(mutex_);
    if (mapping.bytes > capacity_ || !try_to_keep(mapping)) unmap(mapping);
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
    unmap(mapping);
  }

  void unmap(Mapping mapping) {
    if (fresh_.erase(mapping.data) > 0) fresh_bytes_ -= mapping.bytes;
    allow_access(mapping.data, mapping.bytes);
    munmap(mapping.data, mapping.bytes);
  }

  Index count_untouched() {
    Index total = 0;
    std::erase_if(fresh_, [&](const auto& entry) {
      const Index untouched = untouched_bytes(entry.first, entry.second);
      // The end of the last huge page may never be touched.
      const bool is_full = untouched < std::min(kHugePage, entry.second / 2 + 1);
      if (is_full) fresh_bytes_ -= entry.second;
      total += is_full ? 0 : untouched;
      return is_full;
    });
    return total;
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
  std::map<std::byte*, Index> fresh_;  // In use or kept, and not yet seen to be touched.
  Index fresh_bytes_ = 0;
  std::atomic<Index> unchecked_ = 0;  // What may be allocated before the system is asked again.
};

constexpr double kGibibyte = 1 << 30;
constexpr std::string_view kRefusedBySystem = "the system refused it, as `ulimit -v` makes it do";

[[noreturn]] void refuse(Index bytes, std::string_view purpose, std::string_view reason) {
  fail<MemoryError>("cannot allocate {} bytes ({:.2f} GiB) for {}: {}.", bytes, bytes / kGibibyte,
                    purpose, reason);
}

void expect_room(Index bytes, std::string_view purpose) {
  MappingCache& cache = MappingCache::instance();
  if (cache.shortfall(bytes) == 0) return;
  cache.clear();
  if (const Index missing = cache.shortfall(bytes); missing > 0) {
    refuse(bytes, purpose,
           fmt::format("{:.2f} GiB is available", std::max<Index>(bytes - missing, 0) / kGibibyte));
  }
}

Block allocate_large(Index bytes, std::string_view purpose) {
  MappingCache& cache = MappingCache::instance();
  const Index rounded = round_up(bytes, kHugePage);
  Mapping mapping = cache.take(rounded);
  if (mapping.data == nullptr) {
    expect_room(bytes, purpose);
    mapping = cache.map(rounded);
  }
  if (mapping.data == nullptr) {
    cache.clear();
    mapping = cache.map(rounded);
  }
  if (mapping.data == nullptr) refuse(bytes, purpose, kRefusedBySystem);
  forbid_access(mapping.data, mapping.bytes);
  allow_access(mapping.data, bytes);
  return {mapping.data, [mapping](std::byte*) {
            forbid_access(mapping.data, mapping.bytes);
            MappingCache::instance().put(mapping);
          }};
}

// glibc gives free memory back to the system once there is twice as much as the largest block that
// it has freed. It never sees our large blocks, so a call with a few medium ones would fault on all
// their pages each time. Freeing one untouched block raises that limit, as mallopt(3) describes.
void let_malloc_keep_medium_blocks() {
  [[maybe_unused]] static const bool done = [] {
    std::byte* volatile block = new (std::nothrow) std::byte[8 * kLargeBlock];
    delete[] block;
    return true;
  }();
}

// The reference count and the bytes share one allocation.
Block allocate_small(Index bytes, std::string_view purpose) {
  if (bytes >= kCountedBlock) {
    expect_room(bytes, purpose);
    let_malloc_keep_medium_blocks();
  }
  std::shared_ptr<std::byte[]> owner;
  try {
    owner = std::make_shared_for_overwrite<std::byte[]>(bytes + kAlignment);
  } catch (const std::bad_alloc&) {
    refuse(bytes, purpose, kRefusedBySystem);
  }
  std::byte* data = owner.get() + -reinterpret_cast<std::uintptr_t>(owner.get()) % kAlignment;
  forbid_access(owner.get(), bytes + kAlignment);
  allow_access(data, bytes);
  return {std::move(owner), data};
}

}  // namespace

Block allocate(Index bytes, std::string_view purpose) {
  if (bytes < 0 || bytes > kAddressSpace) refuse(bytes, purpose, "no memory is that large");
  return bytes < kLargeBlock ? allocate_small(bytes, purpose) : allocate_large(bytes, purpose);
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
