#include "einloom/base/memory.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "einloom/base/error.h"
#include "einloom/base/system_limits.h"

namespace einloom {
namespace {

constexpr Index kMebibyte = 1 << 20;

TEST(Memory, BlocksAreAlignedAndWritable) {
  for (const Index bytes : {Index{0}, Index{1}, Index{1000}, kMebibyte - 1, 3 * kMebibyte + 1}) {
    const Block block = allocate(bytes, "a test");
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block.get()) % kAlignment, 0);
    std::memset(block.get(), 1, bytes);
  }
}

TEST(Memory, LargeBlocksAreReusedAndThenGivenBack) {
  release_cached_memory();
  const std::byte* first = allocate(8 * kMebibyte, "a test").get();
  EXPECT_EQ(cached_bytes(), 8 * kMebibyte);
  EXPECT_EQ(allocate(8 * kMebibyte - 5, "a test").get(), first);
  for (int i = 0; i < 600 && cached_bytes() > 0; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  EXPECT_EQ(cached_bytes(), 0);
}

TEST(Memory, TheCacheIsBounded) {
  const Index bytes = available_memory().value_or(0) / 16;
  {
    std::vector<Block> untouched(8);
    for (Block& block : untouched) block = allocate(bytes, "a test");
  }
  EXPECT_LE(cached_bytes(), 4 * bytes);
  release_cached_memory();
}

TEST(Memory, MoreThanIsAvailableIsRefused) {
  const Index bytes = available_memory().value_or(0) * 2;
  EXPECT_THAT([&] { allocate(bytes, "the weights"); },
              testing::ThrowsMessage<MemoryError>(testing::AllOf(
                  testing::HasSubstr("the weights"), testing::HasSubstr(std::to_string(bytes)))));
  EXPECT_THROW(allocate(std::numeric_limits<Index>::max(), "a test"), MemoryError);
}

// Nothing here is touched, so Linux would grant it all.
TEST(Memory, UntouchedBlocksCountAsTaken) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "The sanitizer would write its own record of every block.";
#endif
  const Index available = available_memory().value_or(0);
  for (const Index bytes : {available / 3, 16 * kMebibyte}) {
    std::vector<Block> blocks;
    const auto take_twice_as_much = [&] {
      while (std::ssize(blocks) * bytes < 2 * available)
        blocks.push_back(allocate(bytes, "a test"));
    };
    EXPECT_THROW(take_twice_as_much(), MemoryError);
    EXPECT_GE(std::ssize(blocks) * bytes, available / 4);
    blocks.clear();
    EXPECT_NO_THROW(allocate(bytes, "a test"));
    release_cached_memory();
  }
}

TEST(Memory, TouchedPagesAreToldFromUntouchedOnes) {
  release_cached_memory();
  const Block block = allocate(16 * kMebibyte, "a test");
  EXPECT_EQ(untouched_bytes(block.get(), 16 * kMebibyte), 16 * kMebibyte);
  std::memset(block.get(), 1, 6 * kMebibyte);
  EXPECT_LE(untouched_bytes(block.get(), 16 * kMebibyte), 10 * kMebibyte);
}

class SystemLimits : public testing::Test {
 protected:
  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  }
  void TearDown() override { std::filesystem::remove_all(root); }

  const std::string root = testing::TempDir() + "einloom_limits_" + std::to_string(getpid());
};

TEST_F(SystemLimits, ReadControlGroupsVersion2) {
  EXPECT_EQ(available_memory(root), std::nullopt);
  write("/proc/meminfo", "MemTotal: 900 kB\nMemAvailable: 90 kB\nSwapFree: 10 kB\n");
  write("/proc/self/cgroup", "0::/job/step\n");
  write("/sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  write("/sys/fs/cgroup/job/step/memory.max", "max\n");
  EXPECT_EQ(cpu_limit(root), std::nullopt);
  EXPECT_EQ(available_memory(root), 102400);
  write("/sys/fs/cgroup/job/cpu.max", "250000 100000\n");
  write("/sys/fs/cgroup/job/memory.max", "5000\n");
  write("/sys/fs/cgroup/job/memory.current", "3000\n");
  write("/sys/fs/cgroup/job/memory.stat", "anon 1\ninactive_file 200\nactive_file 100\n");
  EXPECT_EQ(cpu_limit(root), 3);
  write("/sys/fs/cgroup/job/cpu.max", "max 100000\n");
  write("/sys/fs/cgroup/cpuset.cpus.effective", "0-127\n");
  write("/sys/fs/cgroup/job/cpuset.cpus.effective", "2,8-11,20,64-67\n");
  EXPECT_EQ(cpu_limit(root), 10);
  EXPECT_EQ(available_memory(root), 2300 + 10240);
  write("/sys/fs/cgroup/job/memory.swap.max", "70\n");
  write("/sys/fs/cgroup/job/memory.swap.current", "30\n");
  EXPECT_EQ(available_memory(root), 2340);
}

TEST_F(SystemLimits, ReadControlGroupsVersion1) {
  write("/proc/self/cgroup", "4:memory:/hidden\n3:cpuset:/\n2:cpu,cpuacct:/hidden\n");
  write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
  write("/sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n");
  EXPECT_EQ(cpu_limit(root), 2);
  write("/sys/fs/cgroup/cpuset/cpuset.effective_cpus", "5\n");
  EXPECT_EQ(cpu_limit(root), 1);
  EXPECT_EQ(available_memory(root), 4000);
  write("/proc/meminfo", "MemAvailable: 90 kB\nSwapFree: 10 kB\n");
  write("/sys/fs/cgroup/memory/memory.memsw.limit_in_bytes", "6000\n");
  write("/sys/fs/cgroup/memory/memory.memsw.usage_in_bytes", "1500\n");
  EXPECT_EQ(available_memory(root), 4500);
}

}  // namespace
}  // namespace einloom
