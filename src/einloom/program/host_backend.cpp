#include "einloom/program/host_backend.h"

#include "einloom/prim/overwrite.h"
#include "einloom/program/host_callback.h"
#include "einloom/program/host_overwrite.h"
#include "einloom/program/lockstep.h"
#include "einloom/program/trace.h"

namespace einloom {
namespace {

// An instruction that a rank runs even after it has failed, because others may wait for it.
using Control = std::function<void(Pointers inputs, Pointers outputs, Lockstep& lockstep)>;

Control repeat(const HostBackend& backend, const LoopCall& call) {
  const std::shared_ptr<Executable> body = backend.compile(*call.body);
  return [body, call, slots = std::vector<void*>(call.slots.size())](
             Pointers inputs, Pointers outputs, Lockstep& lockstep) mutable {
    for (Index step = 0; !call.trip_count || step < *call.trip_count; ++step) {
      const Index entry = call.reverse ? call.trip_count.value_or(0) - 1 - step : step;
      for (std::size_t i = 0; i < slots.size(); ++i) {
        const auto [is_output, access, bytes] = call.slots[i];
        slots[i] = static_cast<std::byte*>((is_output ? outputs : inputs)[access]) + entry * bytes;
      }
      bool stops = true;
      lockstep.attempt([&] {
        stops = !call.trip_count && !*static_cast<const bool*>(slots[call.condition_slot]);
      });
      if (call.is_collective ? lockstep.vote(stops) : stops) return;
      body->run(slots, lockstep);
    }
  };
}

Control make_control(const HostBackend& backend, const Instruction& instruction) {
  if (const auto* loop = std::get_if<LoopCall>(&instruction.operation))
    return repeat(backend, *loop);
  if (const auto* call = std::get_if<TransferCall>(&instruction.operation)) {
    return [call = *call](Pointers inputs, Pointers outputs, Lockstep& lockstep) {
      if (call.waits) return lockstep.wait(*call.transfer);
      lockstep.start(*call.transfer, inputs[0], outputs[0]);
    };
  }
  if (!std::holds_alternative<Commit>(instruction.operation)) return nullptr;
  return [](Pointers /*inputs*/, Pointers /*outputs*/, Lockstep& lockstep) { lockstep.commit(); };
}

HostKernel make_kernel(const HostBackend& backend, const Program& program,
                       const Instruction& instruction, std::vector<StridedAccess> inputs,
                       std::vector<StridedAccess> outputs) {
  const auto* call = std::get_if<KernelCall>(&instruction.operation);
  if (call == nullptr) return backend.kernel_for(bind_strides(program, instruction));
  const BoundCall bound{*call, instruction.extents, std::move(inputs), std::move(outputs)};
  if (bound.as<prim::Callback>() != nullptr) return callback_kernel(bound, backend);
  if (bound.as<prim::Overwrite>() != nullptr) return overwrite_kernel(backend, bound);
  return backend.kernel_for(bound);
}

class HostExecutable final : public Executable {
 public:
  HostExecutable(const Program& program, const HostBackend& backend) {
    const std::vector<JoinedKernel> joined = backend.joined_kernels(program);
    auto run = joined.begin();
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
      step.kernel =
          make_kernel(backend, program, instruction, std::move(inputs), std::move(outputs));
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

std::unique_ptr<Executable> HostBackend::compile(const Program& program) const {
  return std::make_unique<HostExecutable>(program, *this);
}

}  // namespace einloom
