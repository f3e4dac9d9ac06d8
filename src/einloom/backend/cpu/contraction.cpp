#include "einloom/backend/cpu/contraction.h"

#include "einloom/base/element.h"

namespace einloom::cpu {

class ContractionPlan::Kernel {
 public:
  explicit Kernel(const Contraction& contraction) : spec_(contraction) {
    for (const ContractionLoop& loop : spec_.loops) {
      (loop.out == 0 ? summed_ : kept_).push_back(loop);
    }
  }

  void run(const void* lhs, const void* rhs, void* out) const {
    visit_dtype(spec_.accumulator, [&]<class T>(T) {
      if constexpr (!HalfElement<T>) run_as<T>(lhs, rhs, out);
    });
  }

 private:
  template <class Body>
  static void walk(std::span<const ContractionLoop> loops, ContractionLoop at, const Body& body) {
    if (loops.empty()) return body(at);
    for (Index i = 0; i < loops[0].extent; ++i) {
      walk(loops.subspan(1), at, body);
      at = {0, at.lhs + loops[0].lhs, at.rhs + loops[0].rhs, at.out + loops[0].out};
    }
  }

  template <class T>
  void run_as(const void* lhs, const void* rhs, void* out) const {
    const auto load = [](DType dtype, const void* data, Index offset) {
      return visit_dtype(dtype, [&]<class U>(U) {
        return convert_element<T>(static_cast<const U*>(data)[offset]);
      });
    };
    walk(kept_, {}, [&](ContractionLoop kept) {
      T sum{};
      walk(summed_, kept, [&](ContractionLoop at) {
        const T factor = spec_.rhs ? load(*spec_.rhs, rhs, at.rhs) : T(1);
        sum = sum + load(spec_.lhs, lhs, at.lhs) * factor;
      });
      visit_dtype(spec_.out,
                  [&]<class U>(U) { static_cast<U*>(out)[kept.out] = convert_element<U>(sum); });
    });
  }

  Contraction spec_;
  std::vector<ContractionLoop> kept_;
  std::vector<ContractionLoop> summed_;
};

ContractionPlan::ContractionPlan(const Contraction& contraction)
    : kernel_(std::make_shared<Kernel>(contraction)) {}

void ContractionPlan::run(const void* lhs, const void* rhs, void* out) const {
  kernel_->run(lhs, rhs, out);
}

}  // namespace einloom::cpu
