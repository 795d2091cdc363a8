enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)

# The peers that are header libraries get the best flags for this machine. znear is linked as users get it.
file(GLOB sources CONFIGURE_DEPENDS library/*.cpp)
add_executable(bench-library ${sources})
target_include_directories(bench-library PRIVATE .)
target_compile_options(bench-library PRIVATE -O3 -march=native -g0)
target_compile_definitions(bench-library PRIVATE BOOST_ALLOW_DEPRECATED_HEADERS)
target_link_libraries(bench-library znear ann Threads::Threads)

# Debian's faiss has no SIMD, which its fast-scan depends on. The libraries are looked up afresh if the prefix changes.
set(ZNEAR_PEERS "" CACHE PATH "A prefix with builds of faiss and OpenBLAS to measure in place of the system's")
find_library(faiss NAMES faiss_avx512 faiss_avx2 faiss HINTS ${ZNEAR_PEERS}/lib NO_CACHE REQUIRED)
find_library(openblas openblas HINTS ${ZNEAR_PEERS}/lib NO_CACHE REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS vectors/*.cpp)
add_executable(bench-vectors ${sources})
target_include_directories(bench-vectors PRIVATE .)
if(ZNEAR_PEERS)
  target_include_directories(bench-vectors SYSTEM PRIVATE ${ZNEAR_PEERS}/include)
endif()
target_compile_options(bench-vectors PRIVATE -O3 -march=native -ffast-math -g0)
target_link_libraries(bench-vectors znear lz4 ${faiss} ${openblas} $<$<NOT:$<BOOL:${ZNEAR_PEERS}>>:gomp>)

pkg_check_modules(PEERS REQUIRED IMPORTED_TARGET hiredis libpq)
file(GLOB sources CONFIGURE_DEPENDS wire/*.cpp wire/fleet/*.cpp)
add_executable(bench-wire ${sources})
target_include_directories(bench-wire PRIVATE .)
target_link_libraries(bench-wire znear-client PkgConfig::PEERS PkgConfig::JEMALLOC)

add_executable(bench-echo echo/main.cpp)
target_include_directories(bench-echo PRIVATE .)
target_link_libraries(bench-echo uv)

add_executable(bench-polytope polytope/main.cpp)
target_include_directories(bench-polytope PRIVATE .)
target_compile_options(bench-polytope PRIVATE -O3 -march=native -g0)
target_link_libraries(bench-polytope znear)
