#include "einloom/io/checkpoint.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <numeric>
#include <random>
#include <set>
#include <thread>

#include "einloom/base/error.h"
#include "einloom/io/checkpoint_index.h"
#include "einloom/io/file.h"
#include "einloom/io/reader.h"
#include "einloom/io/safetensors.h"

namespace einloom::io {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Complex = std::complex<double>;

/// first, first + 1, … in row-major order, but column-major in memory if `transposed`.
Array counting(DType dtype, const Extents& shape, int first = 0, bool transposed = false) {
  const Array memory(dtype, shape);
  Extents strides = row_major_strides(transposed ? Extents(shape.rbegin(), shape.rend()) : shape);
  if (transposed) std::ranges::reverse(strides);
  visit_dtype(dtype, [&]<class T>(T) {
    Extents position(shape.size());
    for (Index i = 0, count = memory.size(); i < count; ++i, next_position(position, shape)) {
      const Index at =
          std::inner_product(position.begin(), position.end(), strides.begin(), Index{0});
      static_cast<T*>(memory.raw_data())[at] = convert_element<T>(Complex(first + i, -i));
    }
  });
  return {dtype, shape, strides, memory.raw_data(), memory.owner()};
}

TensorBox slice(TensorBox box, int axis, Index begin, Index count) {
  box.offset[axis] += begin;
  box.values = box.values.slice(axis, begin, count);
  return box;
}

std::string contents_of(const Path& path) {
  const File file(path, File::Mode::Read);
  return file.read_text(0, file.size());
}

class Checkpoint : public testing::Test {
 protected:
  Checkpoint() { fs::create_directory(root_); }
  ~Checkpoint() override { fs::remove_all(root_); }

  /// Saves in two parts a tensor that counts up from `step`.
  void save(int step, Index size = 100) const {
    const TensorBox all = whole_tensor("w", counting(DType::Int32, {size}, step));
    prepare_checkpoint(directory_);
    const std::vector records{
        write_checkpoint_part(directory_, std::vector{slice(all, 0, 0, size / 2)}),
        write_checkpoint_part(directory_, std::vector{slice(all, 0, size / 2, size - size / 2)})};
    commit_checkpoint(directory_, records, {{"step", step}});
  }

  /// Checks that the checkpoint is one that `save` made, and returns its step.
  int restored_step() const {
    const TensorReader reader(directory_);
    const auto step = static_cast<int>(reader.fields().at("step"));
    const Array values = reader.read("w");
    std::vector<int> expected(values.size());
    std::iota(expected.begin(), expected.end(), step);
    EXPECT_TRUE(std::equal(expected.begin(), expected.end(), values.data<int>()));
    return step;
  }

  std::set<Path> files() const { return {fs::directory_iterator(directory_), {}}; }

  Path root_ = fs::temp_directory_path() / ("einloom-test-" + unique_token());
  Path directory_ = root_ / "runs" / "latest";
};

TEST_F(Checkpoint, AnyBoxRestoresFromAnySplit) {
  std::mt19937 random(0);
  const auto below = [&](Index limit) { return static_cast<Index>(random() % limit); };
  for (int round = 0; round < 8; ++round) {
    std::vector<TensorBox> wholes;
    std::vector<TensorInfo> infos;
    std::vector<std::vector<TensorBox>> shares(3);
    for (int type = 0; type < 15 - round % 2; ++type) {  // Only checkpoints take complex128.
      Extents shape(below(4));
      for (Index& size : shape) size = below(8);
      wholes.push_back(whole_tensor(std::to_string(type),
                                    counting(static_cast<DType>(type), shape, 1, below(2) == 0)));
      infos.push_back(wholes.back().tensor);
      std::vector<TensorBox> boxes{wholes.back()};
      for (int cut = 0; cut < 4 && !shape.empty(); ++cut) {
        TensorBox& box = boxes[below(std::ssize(boxes))];
        const auto axis = static_cast<int>(below(std::ssize(shape)));
        const Index size = box.values.shape()[axis];
        const Index at = below(size + 1);
        boxes.push_back(slice(std::exchange(box, slice(box, axis, 0, at)), axis, at, size - at));
      }
      for (const TensorBox& box : boxes) shares[below(3)].push_back(box);
    }
    const Path path = round % 2 == 0 ? directory_ : root_ / "model.safetensors";
    std::vector<std::string> records(shares.size());
    if (path == directory_) {
      prepare_checkpoint(path);
      for (int i = 0; i < 3; ++i) records[i] = write_checkpoint_part(path, shares[i]);
      commit_checkpoint(path, records);
    } else {
      SafetensorsDraft draft(path, infos);
      for (int i = 0; i < 3; ++i)
        records[i] = SafetensorsDraft::write_boxes(draft.draft_path(), shares[i]);
      draft.publish(records);
    }

    const TensorReader reader(path);
    EXPECT_THAT(reader.tensors(), testing::UnorderedElementsAreArray(infos));
    for (TensorBox box : wholes) {
      EXPECT_EQ(reader.read(box.tensor.name).to_vector<Complex>(), box.values.to_vector<Complex>());
      for (int axis = 0; axis < box.values.rank(); ++axis) {
        const Index begin = below(box.tensor.shape[axis] / 2 + 1);
        box =
            slice(box, axis, begin, std::max<Index>(0, box.tensor.shape[axis] - begin - below(2)));
      }
      const Array out = counting(box.tensor.dtype, box.values.shape(), 0, below(2) == 0);
      reader.read_into(box.tensor.name, box.offset, out);
      EXPECT_EQ(out.to_vector<Complex>(), box.values.to_vector<Complex>());
    }
  }
}

TEST_F(Checkpoint, ReadsAndChecksOnlyTheBlocksOfABox) {
  const TensorBox all = whole_tensor("w", counting(DType::Int64, {500, 700}));
  save_checkpoint(directory_, {&all, 1}, {{"seed", INT64_MIN}});
  const std::set<Path> saved = files();
  const Path part = *std::ranges::find(saved, Path(".safetensors"), &Path::extension);
  EXPECT_EQ(TensorReader(part).info("w"), all.tensor);
  File(part, File::Mode::Update).write(static_cast<Index>(fs::file_size(part)) - 1, bytes_of("x"));

  const TensorReader reader(directory_);
  EXPECT_EQ(reader.fields().at("seed"), INT64_MIN);
  const TensorBox box = slice(slice(all, 0, 100, 200), 1, 5, 600);
  const Array out(DType::Int64, box.values.shape());
  reader.read_into("w", box.offset, out);
  EXPECT_EQ(out.to_vector<Index>(), box.values.to_vector<Index>());
  EXPECT_THAT([&] { reader.read("w"); }, ThrowsMessage<ValueError>(HasSubstr(part)));
}

TEST_F(Checkpoint, AnyDamageIsReportedWithTheFilesName) {
  save(1, 6);
  for (const Path& path : files()) {
    const std::string whole = contents_of(path);
    const File file(path, File::Mode::Update);
    for (Index i = 0; i < std::ssize(whole); ++i) {
      const char flipped = static_cast<char>(whole[i] ^ (1 << i % 8));
      file.write(i, bytes_of({&flipped, 1}));
      EXPECT_THAT([&] { restored_step(); }, ThrowsMessage<ValueError>(HasSubstr(path)));
      file.resize(i);
      EXPECT_THAT([&] { restored_step(); }, ThrowsMessage<ValueError>(HasSubstr(path)));
      file.write(0, bytes_of(whole));
    }
    fs::rename(path, root_ / "aside");
    EXPECT_THAT([&] { restored_step(); }, ThrowsMessage<OSError>(HasSubstr(path.filename())));
    fs::rename(root_ / "aside", path);
  }
  EXPECT_EQ(restored_step(), 1);
}

TEST_F(Checkpoint, AMismatchNamesBothSides) {
  TensorBox box = whole_tensor("w", counting(DType::Float32, {2, 2}));
  box.tensor.dimension_names = {"io", "hidden"};
  save_checkpoint(directory_, {&box, 1});
  const TensorReader reader(directory_);
  reader.expect(box.tensor);
  box.tensor.dimension_names = {"hidden", "io"};
  EXPECT_THAT([&] { reader.expect(box.tensor); },
              ThrowsMessage<ValueError>(
                  AllOf(HasSubstr(directory_),
                        HasSubstr("as float32 (io:2,hidden:2), not as float32 (hidden:2,io:2)"))));
  EXPECT_THAT([&] { reader.read("v"); }, ThrowsMessage<ValueError>(HasSubstr("no tensor \"v\"")));
  EXPECT_THROW(reader.read_into("w", {0, 0}, Array(DType::Float64, {2, 2})), ValueError);
  EXPECT_THROW(reader.read_into("w", {1, 0}, Array(DType::Float32, {2, 2})), ValueError);
}

TEST_F(Checkpoint, BoxesMustHoldEachElementOnce) {
  save(1);
  const TensorBox all = whole_tensor("w", counting(DType::Int32, {4, 4}));
  const TensorBox top = slice(all, 0, 0, 2);
  for (const std::vector<TensorBox>& boxes :
       {std::vector{top}, {top, slice(all, 0, 1, 2)}, {top, all}}) {
    EXPECT_THAT([&] { save_checkpoint(directory_, boxes); },
                ThrowsMessage<ValueError>(HasSubstr("overlap, or leave")));
    SafetensorsDraft draft(directory_ / "model.safetensors", {all.tensor});
    const std::string record = SafetensorsDraft::write_boxes(draft.draft_path(), boxes);
    EXPECT_THROW(draft.publish({&record, 1}), ValueError);
  }
  EXPECT_EQ(restored_step(), 1);
  EXPECT_EQ(files().size(), 3);
}

TEST_F(Checkpoint, LeavesOthersFilesAlone) {
  fs::create_directories(directory_);
  for (const char* name : {"notes.txt", "model.safetensors", "einloom-1.safetensors"}) {
    std::ofstream(directory_ / name) << "mine";
  }
  const std::set<Path> foreign = files();
  save(1);
  save(2);
  for (const Path& path : foreign) EXPECT_EQ(contents_of(path), "mine");
  EXPECT_EQ(files().size(), foreign.size() + 3);

  const Path index = directory_ / kIndexName;
  for (const std::string text : {"mine", R"({"format":"einloom-checkpoint","version":2})"}) {
    std::ofstream(index) << text;
    EXPECT_THAT([&] { save(3); }, ThrowsMessage<ValueError>(HasSubstr(index)));
    EXPECT_EQ(contents_of(index), text);
    EXPECT_EQ(files().size(), foreign.size() + 3);
  }
  EXPECT_THAT([&] { restored_step(); }, ThrowsMessage<ValueError>(HasSubstr("has version 2")));
}

TEST_F(Checkpoint, AFailedWriteKeepsThePreviousCheckpoint) {
  save(1);
  rlimit limits{};
  getrlimit(RLIMIT_FSIZE, &limits);
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  const rlimit small{400, limits.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  for (const Index size : {1000, 2}) {  // A part doesn't fit, and then the index.
    EXPECT_THAT([&] { save(2, size); },
                ThrowsMessage<OSError>(HasSubstr("cannot write " + directory_.string())));
  }
  setrlimit(RLIMIT_FSIZE, &limits);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(restored_step(), 1);
  prepare_checkpoint(directory_);
  EXPECT_EQ(files().size(), 3);
}

TEST_F(Checkpoint, SurvivesAHundredKills) {
  constexpr Index kSize = 2000;
  const auto start = std::chrono::steady_clock::now();
  save(0, kSize);
  const auto one_save = std::chrono::steady_clock::now() - start;
  std::mt19937 random(0);
  int step = 0;
  int interrupted = 0;
  for (int round = 0; round < 100; ++round) {
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      try {
        for (int next = step + 1; next < step + 1000; ++next) save(next, kSize);
      } catch (const std::exception&) {
        _exit(1);
      }
      _exit(0);
    }
    // Waiting for the child to touch the directory keeps the kills within saves on a busy machine.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
    for (const auto before = files();
         files() == before && std::chrono::steady_clock::now() < deadline;) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    std::this_thread::sleep_for(one_save * (random() % 2000) / 1000);
    kill(child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);
    ASSERT_TRUE(WIFSIGNALED(status) || WEXITSTATUS(status) == 0);
    const int previous = std::exchange(step, restored_step());
    ASSERT_GE(step, previous);
    ASSERT_LE(files().size(), 6);  // Leftovers don't pile up.
    interrupted += files().size() > 3 ? 1 : 0;
  }
  EXPECT_GT(interrupted, 0);
  save(step + 1);
  EXPECT_EQ(files().size(), 3);
}

TEST(CheckpointFields, AreWholeNumbersInRange) {
  const auto decode = [](const std::string& number) {
    const std::string body = R"("fields":{"step":)" + number + R"(},"files":{},"tensors":{}})";
    return decode_index(
        fmt::format(R"({{"format":"einloom-checkpoint","version":1,"checksum":"{:016x}",{}{})",
                    checksum_of(bytes_of(body)), '\n', body),
        "the index");
  };
  EXPECT_EQ(decode("-7").fields.at("step"), -7);
  for (const char* number : {"39223372036854775807", "9223372036854775808", "0.5", "true"})
    EXPECT_THROW(decode(number), ValueError) << number;
}

}  // namespace
}  // namespace einloom::io
