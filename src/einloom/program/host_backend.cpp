#include "einloom/program/host_backend.h"

#include <unordered_map>

#include "einloom/prim/contract.h"
#include "einloom/prim/overwrite.h"
#include "einloom/program/host_callback.h"
#include "einloom/program/host_overwrite.h"
#include "einloom/program/kernel_key.h"
#include "einloom/program/lockstep.h"
#include "einloom/program/repeat.h"
#include "einloom/program/trace.h"

namespace einloom {
namespace {

Control make_control(const HostBackend& backend, const Instruction& instruction) {
  if (const auto* loop = std::get_if<LoopCall>(&instruction.operation)) {
    return repeat(*loop, backend.compile(*loop->body, {}),
                  [](const void* condition) { return *static_cast<const bool*>(condition); });
  }
  if (const auto* call = std::get_if<TransferCall>(&instruction.operation)) {
    return [call = *call](Pointers inputs, Pointers outputs, Lockstep& lockstep) {
      if (call.waits) return lockstep.wait(*call.transfer);
      lockstep.start(*call.transfer, inputs[0], outputs[0]);
    };
  }
  if (!std::holds_alternative<Commit>(instruction.operation)) return nullptr;
  return [](Pointers /*inputs*/, Pointers /*outputs*/, Lockstep& lockstep) { lockstep.commit(); };
}

class KernelMaker {
 public:
  KernelMaker(const HostBackend& backend, const Program& program)
      : backend_(backend), program_(program) {}

  HostKernel make(const Instruction& instruction, std::vector<StridedAccess> inputs,
                  std::vector<StridedAccess> outputs) {
    const auto* call = std::get_if<KernelCall>(&instruction.operation);
    if (call == nullptr) return shared(bind_strides(program_, instruction));
    const BoundCall bound{*call, instruction.extents, std::move(inputs), std::move(outputs)};
    if (call->as<prim::Contract>() != nullptr) return shared(bound);
    if (call->as<prim::Callback>() != nullptr) return callback_kernel(bound, backend_);
    if (call->as<prim::Overwrite>() != nullptr) return overwrite_kernel(backend_, bound);
    return backend_.kernel_for(bound);
  }

 private:
  template <class Work>
  const HostKernel& shared(const Work& work) {
    HostKernel& kernel = made_[kernel_key(work)];
    if (!kernel) kernel = backend_.kernel_for(work);
    return kernel;
  }

  const HostBackend& backend_;
  const Program& program_;
  std::unordered_map<std::string, HostKernel> made_;
};

class HostExecutable final : public Executable {
 public:
  HostExecutable(const Program& program, const HostBackend& backend) {
    const std::vector<JoinedKernel> joined = backend.joined_kernels(program);
    auto run = joined.begin();
    KernelMaker maker(backend, program);
    for (Index index = 0; index < std::ssize(program.instructions); ++index) {
      const Instruction& instruction = program.instructions[index];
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
      if (run != joined.end() && index >= run->instructions.begin) {
        if (index == run->instructions.begin) {
          steps_.push_back({.kernel = run->kernel, .instruction = &instruction});
        }
        steps_.back().input_count += inputs.size() + outputs.size();
        if (index + 1 == run->instructions.end) ++run;
        continue;
      }
      Step& step = steps_.emplace_back(make_control(backend, instruction), nullptr, inputs.size(),
                                       outputs.size(), &instruction);
      if (step.control) continue;
      step.kernel = maker.make(instruction, std::move(inputs), std::move(outputs));
    }
    pointers_.resize(addresses_.size());
  }

  void run(std::span<void* const> slots, Lockstep& lockstep) override {
    for (std::size_t i = 0; i < addresses_.size(); ++i) {
      pointers_[i] = static_cast<std::byte*>(slots[addresses_[i].slot]) + addresses_[i].offset;
    }
    void* const* next = pointers_.data();
    for (const Step& step : steps_) {
      const Pointers inputs(next, step.input_count);
      const Pointers outputs(next + step.input_count, step.output_count);
      next += step.input_count + step.output_count;
      const auto begin = lockstep.trace ? Trace::Clock::now() : Trace::Clock::time_point();
      if (step.control) {
        step.control(inputs, outputs, lockstep);
      } else {
        lockstep.attempt([&] { step.kernel(inputs, outputs); });
      }
      if (lockstep.trace) lockstep.trace->add(*step.instruction, begin);
    }
  }

 private:
  struct Address {
    int slot;
    Index offset;
  };
  struct Step {
    Control control;
    HostKernel kernel;
    std::size_t input_count;
    std::size_t output_count;
    const Instruction* instruction;
  };
  std::vector<Step> steps_;
  std::vector<Address> addresses_;  // Of all the steps' inputs and outputs, in order.
  std::vector<void*> pointers_;
};

}  // namespace

std::unique_ptr<Executable> HostBackend::compile(const Program& program,
                                                 std::span<const SlotUse> /*slots*/) const {
  return std::make_unique<HostExecutable>(program, *this);
}

}  // namespace einloom
