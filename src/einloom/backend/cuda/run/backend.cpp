#include "einloom/backend/cuda/backend.h"

#include <cstring>

#include "einloom/backend/cuda/run/device_program.h"

namespace einloom::cuda {
namespace {

// Smaller arrays travel together, since a copy to or from the GPU takes some microseconds to start.
constexpr Index kLargestBundledArray = 64 << 10;

// Keeps a copy on the GPU of each slot that lies on the host, at an address that never changes.
class StagedProgram final : public Executable {
 public:
  StagedProgram(const std::shared_ptr<Station>& station, const Program& program,
                std::span<const SlotUse> uses)
      : station_(station),
        uses_(uses.begin(), uses.end()),
        offsets_(uses.size()),
        addresses_(uses.size()),
        program_(station, program, Extents(uses.size(), Place::kFullAlignment)) {
    Index end = 0;
    const auto lay_out = [&](auto belongs) {
      for (std::size_t slot = 0; slot < uses_.size(); ++slot) {
        if (belongs(uses_[slot]))
          offsets_[slot] =
              std::exchange(end, end + round_up(uses_[slot].bytes, Place::kFullAlignment));
      }
      return end;
    };
    inputs_end_ = lay_out([](SlotUse use) { return is_bundled(use) && use.kind == Kind::Input; });
    outputs_end_ = lay_out([](SlotUse use) { return is_bundled(use) && use.kind == Kind::Output; });
    copies_ = station->queue.allocate(lay_out([](SlotUse use) { return !is_bundled(use); }),
                                      "feeds, constants and outputs");
    bundle_ = einloom::allocate(outputs_end_, "feeds and outputs");
  }

  void run(std::span<void* const> slots, Lockstep& lockstep) override {
    const Queue& queue = station_->queue;
    const Device::Scope scope(queue.device());
    if (lockstep.communicator().size() > 1 && !station_->transport)
      station_->transport = connect(queue, lockstep.communicator());
    for (std::size_t slot = 0; slot < slots.size(); ++slot) {
      addresses_[slot] =
          uses_[slot].kind == Kind::Stored ? slots[slot] : copies_.get() + offsets_[slot];
    }
    lockstep.attempt([&] { send_inputs(slots); });
    program_.run(addresses_, lockstep);
    fetch_outputs(slots);
  }

 private:
  using Kind = SlotUse::Kind;
  static bool is_bundled(SlotUse use) {
    return (use.kind == Kind::Input || use.kind == Kind::Output) &&
           use.bytes <= kLargestBundledArray;
  }

  void send_inputs(Pointers slots) {
    const Queue& queue = station_->queue;
    for (std::size_t slot = 0; slot < slots.size(); ++slot) {
      const auto [kind, bytes] = uses_[slot];
      if (bytes == 0 || (kind != Kind::Input && (kind != Kind::Constant || has_constants_)))
        continue;
      if (is_bundled(uses_[slot])) {
        std::memcpy(bundle_.get() + offsets_[slot], slots[slot], bytes);
      } else {
        queue.upload(addresses_[slot], slots[slot], bytes);
      }
    }
    queue.upload(copies_.get(), bundle_.get(), inputs_end_);
    has_constants_ = true;
  }

  void fetch_outputs(Pointers slots) {
    const Queue& queue = station_->queue;
    const auto for_each_output = [&](bool bundled, auto visit) {
      for (std::size_t slot = 0; slot < slots.size(); ++slot) {
        if (uses_[slot].kind == Kind::Output && uses_[slot].bytes > 0 && slots[slot] != nullptr &&
            is_bundled(uses_[slot]) == bundled)
          visit(slot, uses_[slot].bytes);
      }
    };
    bool wants_bundle = false;
    for_each_output(true, [&](std::size_t /*slot*/, Index /*bytes*/) { wants_bundle = true; });
    if (wants_bundle) {
      queue.download(bundle_.get() + inputs_end_, copies_.get() + inputs_end_,
                     outputs_end_ - inputs_end_);
    }
    for_each_output(false, [&](std::size_t slot, Index bytes) {
      queue.download(slots[slot], addresses_[slot], bytes);
    });
    queue.finish();
    for_each_output(true, [&](std::size_t slot, Index bytes) {
      std::memcpy(slots[slot], bundle_.get() + offsets_[slot], bytes);
    });
  }

  std::shared_ptr<Station> station_;
  std::vector<SlotUse> uses_;
  Extents offsets_;  // In `copies_`, which starts with the same layout as `bundle_`.
  std::vector<void*> addresses_;
  Index inputs_end_;
  Index outputs_end_;
  Block copies_;
  Block bundle_;
  bool has_constants_ = false;
  DeviceProgram program_;
};

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(Station station) : station_(std::make_shared<Station>(std::move(station))) {}

  std::unique_ptr<Executable> compile(const Program& program,
                                      std::span<const SlotUse> slots) const override {
    const Device::Scope scope(station_->queue.device());
    return std::make_unique<StagedProgram>(station_, program, slots);
  }

  Block allocate(Index bytes, std::string_view purpose) const override {
    return station_->queue.allocate(bytes, purpose);
  }

  Array store(const Array& array, std::string_view purpose) const override {
    const Device::Scope scope(station_->queue.device());
    const Index bytes = byte_count(array.dtype(), array.shape());
    const Block block = allocate(bytes, purpose);
    station_->queue.upload(block.get(), array.raw_data(), bytes);
    station_->queue.finish();
    return {array.dtype(), array.shape(), array.strides(), block.get(), block};
  }

  Array fetch(const Array& stored) const override {
    const Device::Scope scope(station_->queue.device());
    Array array(stored.dtype(), stored.shape());
    station_->queue.download(array.raw_data(), stored.raw_data(),
                             byte_count(array.dtype(), array.shape()));
    station_->queue.finish();
    return array;
  }

 private:
  std::shared_ptr<Station> station_;
};

}  // namespace

std::shared_ptr<const Backend> make_backend(int device, bool allows_tf32, const HostBackend& host) {
  Device& gpu = Device::get(device);
  Target target = gpu.target();
  target.allows_tf32 = allows_tf32;
  return std::make_shared<CudaBackend>(Station{Queue(gpu), target, host});
}

}  // namespace einloom::cuda
