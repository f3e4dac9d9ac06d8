#include <exception>
#include <iostream>

#include "einloom/runtime/runtime.h"

int main() try {
  const einloom::Runtime runtime{einloom::Graph()};
  std::cout << "running\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
