#include "einloom/runtime/array_plan_cache.h"

#include <pthread.h>

#include <list>
#include <mutex>
#include <unordered_map>

namespace einloom {
namespace {

// A plan grows with its key, so the keys' bytes bound the memory. This holds about a thousand plans
// of two operands.
constexpr std::size_t kMostKeyBytes = std::size_t{256} << 10;

class PlanCache {
 public:
  using Plan = std::shared_ptr<const ArrayPlan>;

  // Never destroyed, because other threads may still compute while the process exits.
  static PlanCache& instance() {
    static auto* const cache = new PlanCache;
    return *cache;
  }

  Plan find(std::string_view key) {
    const std::lock_guard lock(mutex_);
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return nullptr;
    latest_first_.splice(latest_first_.begin(), latest_first_, found->second);
    return found->second->plan;
  }

  void insert(std::string_view key, const Plan& plan) {
    const std::lock_guard lock(mutex_);
    if (by_key_.contains(key)) return;
    latest_first_.push_front({std::string(key), plan});
    key_bytes_ += key.size();
    by_key_.emplace(latest_first_.front().key, latest_first_.begin());
    while (key_bytes_ > kMostKeyBytes && latest_first_.size() > 1) {
      key_bytes_ -= latest_first_.back().key.size();
      by_key_.erase(latest_first_.back().key);
      latest_first_.pop_back();
    }
  }

 private:
  struct Entry {
    std::string key;
    Plan plan;
  };

  // Holding the lock across a fork keeps the child from inheriting it from a thread that it lacks.
  PlanCache() {
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  std::mutex mutex_;
  std::list<Entry> latest_first_;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
  std::size_t key_bytes_ = 0;
};

}  // namespace

std::shared_ptr<const ArrayPlan> cached_plan(const PlanKey& key,
                                             FunctionRef<std::shared_ptr<const ArrayPlan>()> make) {
  PlanCache& cache = PlanCache::instance();
  std::shared_ptr<const ArrayPlan> plan = cache.find(key.bytes());
  if (!plan) {
    plan = make();
    cache.insert(key.bytes(), plan);
  }
  return plan;
}

}  // namespace einloom
