# The route without root: conda env create -f environment.yml && conda activate einloom && make test
name: einloom
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - pip
  - cxx-compiler
  - cmake
  - ninja
  - make
  - fmt
  - libhwy
  - tbb-devel
  - nlohmann_json
  - xxhash
  - fftw
  - openmpi
  - gtest
  - gmock
  - zlib
  - pip:
      - -r requirements-dev.txt
