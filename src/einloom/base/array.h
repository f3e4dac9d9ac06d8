#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "einloom/base/dtype.h"
#include "einloom/base/element.h"
#include "einloom/base/extents.h"

namespace einloom {

/// Elements in host memory, with a shape and strides. Copies share the elements.
class Array {
 public:
  /// A new, uninitialised, C-ordered array.
  Array(DType dtype, Extents shape);

  /// A view of memory that is aligned for `dtype`. Strides count elements and may be zero or
  /// negative. `owner` keeps the memory alive; without one, the caller does.
  Array(DType dtype, Extents shape, Extents strides, void* data, std::shared_ptr<void> owner = {});

  /// A C-ordered copy of `values`.
  template <class T>
  static Array from(const std::vector<T>& values, Extents shape) {
    Array array(dtype_of<T>(), std::move(shape));
    array.expect_size(static_cast<Index>(values.size()));
    std::copy(values.begin(), values.end(), array.data<T>());
    return array;
  }

  DType dtype() const { return dtype_; }
  const Extents& shape() const { return shape_; }
  const Extents& strides() const { return strides_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  Index size() const { return element_count(shape_); }
  bool is_contiguous() const;
  const std::shared_ptr<void>& owner() const { return owner_; }

  /// The element whose coordinates are all zero.
  void* raw_data() const { return data_; }
  /// As raw_data. Throws TypeError if the elements aren't of type T.
  template <class T>
  T* data() const {
    expect_dtype(dtype_of<T>());
    return static_cast<T*>(data_);
  }

  /// A view of `count` entries along `axis`, from `begin` on.
  Array slice(int axis, Index begin, Index count) const;

  /// A C-ordered copy that shares nothing.
  Array clone() const;

  /// The elements in C order, converted to T.
  template <class T>
  std::vector<T> to_vector() const {
    std::vector<T> values;
    if (size() == 0) return values;
    Extents position(shape_.size());
    do {
      values.push_back(at<T>(position));
    } while (next_position(position, shape_));
    return values;
  }

  /// The only element, converted to T.
  template <class T>
  T item() const {
    expect_size(1);
    return at<T>(Extents(shape_.size()));
  }

 private:
  template <class T>
  T at(const Extents& position) const {
    Index offset = 0;
    for (int axis = 0; axis < rank(); ++axis) offset += position[axis] * strides_[axis];
    return visit_dtype(
        dtype_, [&]<class U>(U) { return convert_element<T>(static_cast<U*>(data_)[offset]); });
  }
  void expect_dtype(DType dtype) const;
  void expect_size(Index count) const;

  DType dtype_;
  Extents shape_;
  Extents strides_;
  std::shared_ptr<void> owner_;
  void* data_;
};

}  // namespace einloom
