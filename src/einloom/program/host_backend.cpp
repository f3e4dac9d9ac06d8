#include "einloom/program/host_backend.h"

namespace einloom {
namespace {

class HostExecutable final : public Executable {
 public:
  HostExecutable(const Program& program, const HostBackend& backend) {
    for (const Instruction& instruction : program.instructions) {
      const auto bind = [&](const std::vector<Access>& accesses) {
        std::vector<StridedAccess> bound;
        for (const Access& access : accesses) {
          const Buffer& buffer = program.buffers[access.buffer];
          bound.push_back(to_strides(program, instruction, access));
          addresses_.push_back(
              {buffer.slot, buffer.offset + bound.back().offset * size_of(buffer.dtype)});
        }
        return bound;
      };
      std::vector<StridedAccess> inputs = bind(instruction.inputs);
      std::vector<StridedAccess> outputs = bind(instruction.outputs);
      const auto* call = std::get_if<KernelCall>(&instruction.operation);
      steps_.push_back({call != nullptr
                            ? backend.kernel_for({*call, instruction.extents, std::move(inputs),
                                                  std::move(outputs)})
                            : backend.kernel_for(bind_strides(program, instruction)),
                        instruction.inputs.size(), instruction.outputs.size()});
    }
    pointers_.resize(addresses_.size());
  }

  void run(std::span<void* const> slots) override {
    for (std::size_t i = 0; i < addresses_.size(); ++i) {
      pointers_[i] = static_cast<std::byte*>(slots[addresses_[i].slot]) + addresses_[i].offset;
    }
    void* const* next = pointers_.data();
    for (const auto& [kernel, input_count, output_count] : steps_) {
      kernel({next, input_count}, {next + input_count, output_count});
      next += input_count + output_count;
    }
  }

 private:
  struct Address {
    int slot;
    Index offset;
  };
  struct Step {
    HostKernel kernel;
    std::size_t input_count;
    std::size_t output_count;
  };
  std::vector<Step> steps_;
  std::vector<Address> addresses_;  // Of all the steps' inputs and outputs, in order.
  std::vector<void*> pointers_;
};

}  // namespace

std::unique_ptr<Executable> HostBackend::compile(const Program& program) const {
  return std::make_unique<HostExecutable>(program, *this);
}

}  // namespace einloom
