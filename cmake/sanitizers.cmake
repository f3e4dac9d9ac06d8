set(EINLOOM_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

if(EINLOOM_SANITIZE)
  add_compile_options(-fsanitize=${EINLOOM_SANITIZE} -g1 -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${EINLOOM_SANITIZE})
endif()
if(EINLOOM_SANITIZE MATCHES undefined)
  add_compile_options(-fsanitize=float-cast-overflow -D_GLIBCXX_ASSERTIONS)
endif()

function(einloom_adapt_to_sanitizers)
  if(EINLOOM_SANITIZE)
    # The rest runs fast enough unoptimised, and builds twice as fast.
    set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS -O1)
  endif()
  # oneTBB's library is not instrumented, so its templates would seem to race. The one file that
  # uses them is left out too, and declares the pool's ordering with ForkJoin.
  if(EINLOOM_SANITIZE MATCHES thread)
    set_property(SOURCE src/einloom/backend/cpu/threads.cpp APPEND PROPERTY
      COMPILE_OPTIONS -fno-sanitize=thread -DEINLOOM_THREAD_SANITIZER)
  endif()
endfunction()
