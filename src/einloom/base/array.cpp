#include "einloom/base/array.h"

#include <cstring>

#include "einloom/base/fail.h"
#include "einloom/base/memory.h"

namespace einloom {

Array::Array(DType dtype, Extents shape)
    : dtype_(dtype),
      shape_(std::move(shape)),
      owner_(allocate(byte_count(dtype, shape_), "an array")),
      data_(owner_.get()) {
  strides_ = row_major_strides(shape_);
}

Array::Array(DType dtype, Extents shape, Extents strides, void* data, std::shared_ptr<void> owner)
    : dtype_(dtype),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      owner_(std::move(owner)),
      data_(data) {
  element_count(shape_);
  if (shape_.size() != strides_.size()) {
    fail("an array of shape {} cannot have the strides {}.", to_string(shape_),
         to_string(strides_));
  }
}

bool Array::is_contiguous() const {
  Index dense_stride = 1;
  for (int axis = rank(); axis-- > 0;) {
    if (shape_[axis] != 1 && strides_[axis] != dense_stride) return size() == 0;
    dense_stride *= shape_[axis];
  }
  return true;
}

Array Array::slice(int axis, Index begin, Index count) const {
  if (axis < 0 || axis >= rank() || begin < 0 || count < 0 || count > shape_[axis] - begin) {
    fail("slice: an array of shape {} has no {} entries from {} along axis {}.", to_string(shape_),
         count, begin, axis);
  }
  Array part = *this;
  part.shape_[axis] = count;
  part.data_ = static_cast<std::byte*>(data_) + begin * strides_[axis] * size_of(dtype_);
  return part;
}

Array Array::clone() const {
  Array copy(dtype_, shape_);
  if (size() == 0) return copy;
  if (is_contiguous()) {
    std::memcpy(copy.data_, data_, size() * size_of(dtype_));
    return copy;
  }
  visit_dtype(dtype_, [&]<class T>(T) {
    T* next = copy.data<T>();
    Extents position(shape_.size());
    do {
      *next++ = at<T>(position);
    } while (next_position(position, shape_));
  });
  return copy;
}

void Array::expect_dtype(DType dtype) const {
  if (dtype != dtype_) {
    fail<TypeError>("the array holds {}, not {}.", name_of(dtype_), name_of(dtype));
  }
}

void Array::expect_size(Index count) const {
  if (count != size()) {
    fail("an array of shape {} has {} elements, not {}.", to_string(shape_), size(), count);
  }
}

}  // namespace einloom
